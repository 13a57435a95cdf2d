"""Lists the cells of a suite for asv, without decoding. Run as a module, so that a commit's own code can answer."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import environments, runner
from ..errors import CannotMeasure, UsageError
from ..measure import provenance
from ..measure.reference import Reference
from ..measure.workloads import Prepared
from ..suite.file import Suite, load_suite
from ..suite.items import read_items
from ..support import cache
from ..support.bundled import BACKENDS, PACKAGE
from .series import Catalog, Tracked, version_of


def catalog_of(suite: Suite, targets: Sequence[str], workloads: Sequence[str]) -> Catalog:
    planned = runner.plan(suite, targets, workloads)
    inputs = {name: read_items(suite, name) for name in dict.fromkeys(workload for workload, _ in planned)}
    with tempfile.TemporaryDirectory(prefix="decodebench-") as scratch:
        prepared = runner.prepare(suite, inputs, Path(scratch))
        digests = {name: own.digest if isinstance(own, Prepared) else None for name, own in prepared.items()}
    cells = [
        Tracked(
            workload=workload,
            target=target,
            version=version_of(digests[workload], suite.target(target).model_dump(exclude_unset=True, by_alias=True)),
            timed_items=suite.timing.items,
            transcribed=any(item.transcript is not None for item in inputs[workload]),
        )
        for workload, target in planned
    ]
    fingerprint = cache.digest(
        [cell.model_dump() for cell in cells],
        suite.digest,
        [_outside_the_suite(suite, target) for _, target in planned],
        Reference(suite).fingerprint,
        provenance.this_machine().id,
        [_content(path) for path in (BACKENDS, PACKAGE / "judge", environments.PINS)],
    )
    return Catalog(cells=cells, selection=selection_of(targets, workloads), fingerprint=fingerprint)


def selection_of(targets: Sequence[str], workloads: Sequence[str]) -> str:
    return cache.digest(sorted(targets), sorted(workloads))


def _outside_the_suite(suite: Suite, name: str) -> Any:
    target = suite.target(name)
    files = [_content(suite.path(written)) for written in (target.artifact, target.plugin) if written]
    return suite.target_pins(target), files, target.python and environments.existing(suite.path(target.python)).key


def _content(path: Path) -> str:
    files = [path] if path.is_file() else path.rglob("*")
    return cache.files_digest(file for file in files if file.is_file() and file.suffix != ".pyc")


if __name__ == "__main__":
    name, targets, workloads = json.loads(sys.argv[1])
    try:
        print(catalog_of(load_suite(name), targets, workloads).model_dump_json())
    except (UsageError, CannotMeasure) as error:
        sys.exit(f"error: {error}")
