"""Plans a run's cells, measures them one at a time, and stores the run."""

import os
import tempfile
import traceback
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from .environments import sources
from .errors import CannotMeasure, UsageError
from .families.checkpoints import Checkpoint, find_checkpoint
from .measure import provenance
from .measure.cells import Bench, Measurement, unmeasured
from .measure.reference import Reference
from .measure.workloads import Prepared
from .schema import Cell, Run, SuiteInfo
from .signoff.terms import read_policy
from .store import Store
from .suite.file import Suite
from .suite.items import Item, read_items
from .suite.shards import item_digests, share_of
from .support import progress
from .support.validation import suggest

Plan = list[tuple[str, str]]  # workload and target


def plan(suite: Suite, targets: Sequence[str] = (), workloads: Sequence[str] = ()) -> Plan:
    """By target and then by model, so that one load serves neighbouring cells."""
    for name in workloads:
        if name not in suite.workloads:
            raise UsageError(f"{suite.name} has no workload {name!r}; {suggest(name, suite.workloads)}")
    models = list(suite.models)
    chosen = [name for name in suite.workloads if name in workloads or not workloads]
    chosen.sort(key=lambda name: models.index(suite.workloads[name].model))
    cells = []
    for target in dict.fromkeys(targets or suite.default_targets):
        own = suite.target(target).workloads
        cells += [(workload, target) for workload in chosen if own is None or workload in own]
        if targets and not any(name == target for _, name in cells):
            raise UsageError(f"the target {target} runs only {', '.join(own or ())}; choose among those with -w")
    if not cells:
        raise UsageError("no target runs the workloads chosen")
    return cells


def run_suite(
    suite: Suite,
    store: Store,
    *,
    targets: Sequence[str] = (),
    workloads: Sequence[str] = (),
    items: Sequence[str] = (),
    pins: Sequence[str] = (),
    label: str | None = None,
    shard: str | None = None,
) -> Run:
    """Ctrl-C ends the run early; it is stored with the cells that were finished, and marked as interrupted."""
    planned, overrides = plan(suite, targets, workloads), sources.overrides(pins, suite)
    read_policy(suite)  # a typo there should not wait for the day of the release
    inputs = _read_inputs(suite, planned, items)
    digests = {name: item_digests(read_items(suite, name) if items else own) for name, own in inputs.items()}
    planned = [(workload, target) for workload, target in planned if inputs[workload]]
    if shard is not None:
        planned = share_of(planned, shard)
        inputs = {workload: inputs[workload] for workload, _ in planned}
    store.prepare()
    revision = provenance.revision_at(suite.project, suite.digest, overrides)
    cells: list[Cell] = []
    interrupted = False
    with (
        tempfile.TemporaryDirectory(prefix="decodebench-") as scratch,
        closing(Bench(suite, overrides, store, Reference(suite))) as bench,
    ):
        prepared = prepare(suite, {name: own for name, own in inputs.items() if own}, Path(scratch))
        for each in prepared.values():
            if isinstance(each, Prepared):
                each.make_features()
        try:
            with progress.bar("Cells", len(planned)) as advance:
                for workload, target in planned:
                    cells.append(_measure(bench, workload, prepared[workload], target))
                    if not progress.console.is_terminal:
                        progress.notice(f"[{len(cells)}/{len(planned)}] {workload} on {target}: {cells[-1].status}")
                    advance()
        except KeyboardInterrupt:
            interrupted = True
    info = suite_info(suite, store).model_copy(update={"items": digests})
    run = provenance.new_run(info, revision, label, cells=cells, interrupted=interrupted, shard=shard)
    store.add(run)
    return run


def suite_info(suite: Suite, store: Store) -> SuiteInfo:
    return SuiteInfo(
        name=suite.name,
        built_in=suite.built_in,
        workloads=list(suite.workloads),
        targets=list(suite.default_targets),
        from_store=None if suite.built_in else os.path.relpath(suite.file, store.folder.resolve()),
        timed_items=suite.timing.items,
    )


def prepare(suite: Suite, inputs: dict[str, list[Item]], scratch: Path) -> dict[str, Prepared | CannotMeasure]:
    """Each workload ready to decode, or why its model could not be had."""
    checkpoints: dict[str, Checkpoint | CannotMeasure] = {}
    prepared: dict[str, Prepared | CannotMeasure] = {}
    for name, items in inputs.items():
        spec = suite.workloads[name]
        if spec.model not in checkpoints:
            try:
                checkpoints[spec.model] = find_checkpoint(suite, spec.model)
            except CannotMeasure as error:
                checkpoints[spec.model] = error
        checkpoint = checkpoints[spec.model]
        prepared[name] = (
            Prepared(name, spec, checkpoint, items, scratch) if isinstance(checkpoint, Checkpoint) else checkpoint
        )
    return prepared


def _measure(bench: Bench, name: str, workload: Prepared | CannotMeasure, target: str) -> Cell:
    if isinstance(workload, CannotMeasure):
        return unmeasured(bench.suite, name, target, status="error", reason=str(workload))
    try:
        return bench.reference.amended(Measurement(bench, workload, target).run())
    except UsageError:
        raise
    except Exception as error:  # a fault of our own costs one cell too
        traceback.print_exc()
        bench.close()
        return unmeasured(bench.suite, name, target, status="error", reason=f"decodebench failed: {error!r}")


def _read_inputs(suite: Suite, planned: Plan, wanted: Sequence[str]) -> dict[str, list[Item]]:
    """Every workload's problems are reported at once."""
    inputs, problems = {}, []
    for name in dict.fromkeys(workload for workload, _ in planned):
        try:
            inputs[name] = read_items(suite, name)
        except UsageError as error:
            problems += str(error).splitlines()
    if problems:
        raise UsageError("\n".join(dict.fromkeys(problems)))
    known = [item.id for items in inputs.values() for item in items]
    for unknown in set(wanted) - set(known):
        raise UsageError(f"--item: no item {unknown!r}; {suggest(unknown, list(dict.fromkeys(known))[:20])}")
    return {
        name: _with_batch_mates(items, wanted, suite.workloads[name].batch_size) if wanted else items
        for name, items in inputs.items()
    }


def _with_batch_mates(items: list[Item], wanted: Sequence[str], size: int) -> list[Item]:
    """An item's result can depend on the padding that its neighbours cause."""
    batches = {at // size for at, item in enumerate(items) if item.id in wanted}
    return [item for at, item in enumerate(items) if at // size in batches]


def exit_code(run: Run, named_targets: Sequence[str] = ()) -> int:
    if any(cell.status == "fail" for cell in run.cells):
        return 1
    missing = (
        cell.status == "error" or (cell.status == "skipped" and cell.target in named_targets) for cell in run.cells
    )
    # A shard may be dealt no cell that can run here; sign-off says whether the shards add up.
    idle = run.shard is None and not any(cell.status == "pass" for cell in run.cells)
    return 3 if run.interrupted or any(missing) or idle else 0
