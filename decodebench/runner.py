"""Takes a plan through its stages: each cell is measured, then judged from its stored evidence."""

import os
import tempfile
import traceback
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from .errors import CannotMeasure, UsageError
from .families.base import Family, family_of
from .families.inputs import Inputs
from .judge.base import probes_needed
from .judge.cell import judge_cell
from .measure import provenance
from .measure.footprints import Footprints
from .measure.measurement import Bench, Measurement, identity_of
from .measure.reference import Reference
from .plan import Plan
from .schema import Cell, Revision, Run, Source
from .store import Store
from .support import progress


def run_plan(plan: Plan, store: Store, label: str | None = None, sources: Sequence[Source] = ()) -> Run:
    """Ctrl-C ends the run early; it is stored with the cells that were finished, and marked as interrupted."""
    store.prepare()
    revision = provenance.revision_at(plan.project, plan.suite_digest, plan.pins)
    footprints = Footprints(plan, revision, store.folder)
    cells: list[Cell] = []
    interrupted = False
    with (
        tempfile.TemporaryDirectory(prefix="decodebench-") as scratch,
        closing(Bench(plan, probes_needed(), store, Reference(plan.reference))) as bench,
    ):
        inputs = _prepare_inputs(plan, Path(scratch))
        try:
            with progress.bar("Cells", len(plan.cells)) as advance:
                for workload, target in plan.cells:
                    cells.append(_cell(bench, footprints, inputs, workload, target))
                    if not progress.console.is_terminal:
                        progress.notice(f"[{len(cells)}/{len(plan.cells)}] {workload} on {target}: {cells[-1].status}")
                    advance()
        except KeyboardInterrupt:
            interrupted = True
    return _add_run(plan, store, revision, label, cells=cells, interrupted=interrupted, sources=sources)


def store_as_unmeasurable(plan: Plan, store: Store, label: str, reason: str) -> Run:
    """A run with every cell in error."""
    cells = [_in_error(plan, workload, target, reason) for workload, target in plan.cells]
    return _add_run(plan, store, provenance.revision_at(plan.project, plan.suite_digest, plan.pins), label, cells=cells)


def judge_stored(store: Store, evidence: str) -> Cell:
    """Needs no worker and no model. Raises Damaged."""
    return judge_cell(store.evidence(evidence), store.trace).model_copy(update={"evidence": evidence})


def _prepare_inputs(plan: Plan, scratch: Path) -> dict[str, Inputs]:
    families: dict[Path, Family] = {case.folder: family_of(case) for case in plan.cases.values()}
    inputs = {name: Inputs(case, scratch, families[case.folder]) for name, case in plan.cases.items()}
    for each in inputs.values():
        each.make_features()
    return inputs


def _cell(bench: Bench, footprints: Footprints, inputs: dict[str, Inputs], workload: str, target: str) -> Cell:
    plan, store = bench.plan, bench.store
    if workload in plan.unavailable:
        return _in_error(plan, workload, target, plan.unavailable[workload])
    try:
        evidence = Measurement(bench, inputs[workload], plan.targets[target]).run()
        footprint = footprints.of(plan.cases[workload], plan.targets[target], bench.sessions.take_touched())
        evidence = evidence.model_copy(update={"facts": evidence.facts.model_copy(update={"footprint": footprint})})
        return judge_stored(store, store.add_evidence(evidence))
    except UsageError:
        raise
    except CannotMeasure as error:  # the store is full
        return _in_error(plan, workload, target, str(error))
    except Exception as error:  # a fault of our own costs one cell too
        traceback.print_exc()
        bench.close()
        return _in_error(plan, workload, target, f"decodebench failed: {error!r}")


def _in_error(plan: Plan, workload: str, target: str, reason: str) -> Cell:
    return Cell(**identity_of(workload, plan.targets[target]), status="error", reason=reason)


def _add_run(plan: Plan, store: Store, revision: Revision, label: str | None, **contents: Any) -> Run:
    from_store = None if plan.suite.built_in else os.path.relpath(plan.suite_file, store.folder.resolve())
    suite = plan.suite.model_copy(update={"from_store": from_store})
    run = provenance.new_run(suite, revision, label, shard=plan.shard, **contents)
    store.add(run)
    return run


def exit_code(run: Run, named_targets: Sequence[str] = ()) -> int:
    if any(cell.status == "fail" for cell in run.cells):
        return 1
    missing = (
        cell.status == "error" or (cell.status == "skipped" and cell.target in named_targets) for cell in run.cells
    )
    # A shard may be dealt no cell that can run here; sign-off says whether the shards add up.
    idle = run.shard is None and not any(cell.status == "pass" for cell in run.cells)
    return 3 if run.interrupted or any(missing) or idle else 0
