"""Makes docs/sample-report from the example store: python scripts/make_sample_report.py [STORE]"""

import os
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import decodebench
from decodebench.store import Store
from decodebench.suite import Suite

ROOT = Path(__file__).resolve().parents[1]
HEAD, BASE = "transformers 4.44.2", "transformers 4.32.0"
REQUIRED = ["torch-cpu", "whole-graph"]


def with_only(suite: Suite, names: list[str]) -> Suite:
    """Without the workloads that joined it after the store was recorded."""
    targets = {
        key: target.model_copy(update={"workloads": [name for name in target.workloads or () if name in names]})
        for key, target in suite.targets.items()
    }
    return suite.model_copy(update={"workloads": {name: suite.workloads[name] for name in names}, "targets": targets})


def main(store: str = "decodebench/example") -> None:
    os.chdir(ROOT)
    runs, _ = Store(store).runs()
    measured = next(run.suite for run in runs if run.label == HEAD and run.suite.name == "faults")
    suite, day = with_only(decodebench.load_suite("faults"), measured.workloads), runs[-1].created.date()
    exclusions = [
        {
            "target": target,
            "workloads": [name for name in suite.workloads if name not in (suite.targets[target].workloads or ())],
            "reason": "their faults show on other targets",
        }
        for target in REQUIRED
    ]
    policy: dict[str, Any] = {"require": REQUIRED, "exclude": exclusions}
    # The example's cells were timed once each, and their times swing fivefold from run to run.
    policy |= {"limits": [{"max_latency_ratio": 6}], "allow": ["inconclusive-limit", "unapplied-limit"]}
    options: dict[str, Any] = {"base": BASE, "store": store, "date": day, "record": False}
    faults = decodebench.sign_off(HEAD, suite=suite.model_copy(update={"signoff": policy}), **options).faults
    known = [fault.id for fault in faults if fault.finding.kind == "penalty-context"]
    reason = "This sample's app always passes input_ids too"
    policy["waivers"] = [{"findings": known, "reason": reason, "owner": "sample", "expires": day + timedelta(days=90)}]
    suite = suite.model_copy(update={"signoff": policy})
    print(decodebench.sign_off(HEAD, suite=suite, out="docs/sample-report", **options).verdict)


if __name__ == "__main__":
    main(*sys.argv[1:])
