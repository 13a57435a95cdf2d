"""A measured table of which ways of masking are safe on which backend."""

from collections.abc import Sequence
from pathlib import Path

from ..environments import sources
from ..errors import UsageError
from ..measure.provenance import new_run, revision_at
from ..schema import Run, SuiteInfo
from ..store import Store
from ..support import cache
from ..targets.base import libraries
from .cases import NAMES, all_cases
from .measure import measure_masks
from .targets import TARGETS, select_targets


def run_masks(
    store: Store,
    targets: Sequence[str] = (),
    ways: Sequence[str] = (),
    pins: Sequence[str] = (),
    label: str | None = None,
) -> Run:
    """Measure the table, or the named part of it, and store it as a run without cells."""
    chosen, parsed = select_targets(targets), sources.overrides(pins, libraries())
    if unknown := [way for way in ways if way not in NAMES]:
        raise UsageError(f"no way of masking {unknown[0]!r}; choose from {', '.join(NAMES)}")
    cases = [case for case in all_cases() if not ways or case.name in ways]
    if not any(target.has(case) for target in chosen for case in cases):
        raise UsageError("the logits processors run on the tensorflow and tflite targets only")
    store.prepare()
    suite = SuiteInfo(name="masks", built_in=True, workloads=list(NAMES), targets=[each.name for each in TARGETS])
    revision = revision_at(Path.cwd(), cache.digest([case.recipe for case in all_cases()]), parsed)
    run = new_run(suite, revision, label, masks=measure_masks(chosen, cases, parsed))
    store.add(run)
    return run


def exit_code(run: Run, named_targets: bool) -> int:
    """Unsafe entries are what the table is for, so only a failure to measure counts."""
    errors = any(result.outcome == "error" for result in run.masks)
    measured = {result.target for result in run.masks if result.outcome != "skipped"}
    wholly_skipped = {result.target for result in run.masks} - measured
    return 3 if errors or not measured or (named_targets and wholly_skipped) else 0
