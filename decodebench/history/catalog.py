"""Lists the cells of a suite for asv, without decoding. Run as a module, so that a commit's own code can answer."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import environments
from ..errors import CannotMeasure, UsageError
from ..measure import provenance
from ..plan import Plan, Target
from ..suite import load_suite
from ..suite.planning import make_plan
from ..support import cache
from ..support.bundled import PACKAGE, WORKER_CODE
from ..targets.base import backend_of
from .series import Catalog, Tracked, version_of

JUDGING_CODE = ("judge", "measure", "rivals", "weights")


def catalog_of(plan: Plan, selection: str) -> Catalog:
    cells = [_tracked(plan, workload, target) for workload, target in plan.cells]
    accepted = plan.reference.accepted
    fingerprint = cache.digest(
        [cell.model_dump() for cell in cells],
        plan.suite_digest,
        [_outside_the_suite(target) for target in plan.targets.values()],
        accepted and accepted.model_dump(),
        *([environments.existing(plan.reference.python).key] if plan.reference.python else []),
        provenance.this_machine().id,
        [_content(path) for path in (WORKER_CODE, *map(PACKAGE.joinpath, JUDGING_CODE), environments.PINS)],
    )
    return Catalog(cells=cells, selection=selection, fingerprint=fingerprint)


def _tracked(plan: Plan, workload: str, target: str) -> Tracked:
    case = plan.cases.get(workload)
    counted_version = None
    if backend_of(plan.targets[target]).emulated:
        counted_version = version_of(case.inputs_digest if case else None, plan.targets[target].written)
    return Tracked(
        workload=workload,
        target=target,
        version=version_of(case.digest if case else None, plan.targets[target].written),
        timed_items=plan.timing.items,
        transcribed=bool(case and any(item.transcript is not None for item in case.items)),
        counted_version=counted_version,
    )


def selection_of(targets: Sequence[str], workloads: Sequence[str]) -> str:
    return cache.digest(sorted(targets), sorted(workloads))


def _outside_the_suite(target: Target) -> Any:
    keys = backend_of(target).keys
    python, contents = keys.python, [_content(Path(each)) for each in keys.own_files]
    return target.pins, next(iter(contents), None), python and environments.existing(Path(python)).key, *contents[1:]


def _content(path: Path) -> str:
    files = [path] if path.is_file() else path.rglob("*")
    return cache.files_digest(file for file in files if file.is_file() and file.suffix != ".pyc")


if __name__ == "__main__":
    name, targets, workloads = json.loads(sys.argv[1])
    try:
        plan = make_plan(load_suite(name), targets=targets, workloads=workloads)
        print(catalog_of(plan, selection_of(targets, workloads)).model_dump_json())
    except (UsageError, CannotMeasure) as error:
        sys.exit(f"error: {error}")
