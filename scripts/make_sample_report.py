"""Makes docs/sample-report from the example store: python scripts/make_sample_report.py [STORE]"""

import os
import shutil
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

import decodebench
from decodebench.schema import Run
from decodebench.store import Store, read_run
from decodebench.support import bundled

ROOT = Path(__file__).resolve().parents[1]
HEAD, BASE = "transformers 4.44.2", "transformers 4.41.0"
REQUIRED = ["torch-cpu", "whole-graph"]


def main(source: str | Path = bundled.EXAMPLE) -> None:
    """From a copy with only the runs of `faults`, since every suite of a release would get a part of the report."""
    with tempfile.TemporaryDirectory() as folder:
        store = Store(shutil.copytree(source, Path(folder, ".decodebench")))
        for path in store.run_paths():
            if read_run(path).suite.name != "faults":
                path.unlink()
        os.chdir(folder)
        sign_off(store.runs()[0])


def sign_off(runs: list[Run]) -> None:
    suite, day = decodebench.load_suite("faults"), runs[-1].created.date()
    measured = {(cell.workload, cell.target) for run in runs if run.label == HEAD for cell in run.cells}
    exclusions = [
        {
            "target": target,
            "workloads": [name for name in suite.workloads if (name, target) not in measured],
            "reason": "their faults show on other targets or releases",
        }
        for target in REQUIRED
    ]
    policy: dict[str, Any] = {"require": REQUIRED, "exclude": exclusions}
    options: dict[str, Any] = {"base": BASE, "date": day, "record": False}
    faults = decodebench.sign_off(HEAD, suite=suite.model_copy(update={"signoff": policy}), **options).faults
    known = [fault.id for fault in faults if fault.finding.kind == "penalty-context"]
    reason = "This sample's app always passes input_ids too"
    policy["waivers"] = [{"findings": known, "reason": reason, "owner": "sample", "expires": day + timedelta(days=90)}]
    suite = suite.model_copy(update={"signoff": policy})
    print(decodebench.sign_off(HEAD, suite=suite, out=ROOT / "docs/sample-report", **options).verdict)


if __name__ == "__main__":
    main(*sys.argv[1:])
