"""Takes a plan through its stages: each cell is reused or measured, judged from its stored evidence, and saved."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from ..errors import UsageError
from ..plan import Plan
from ..schema import Cell, Run, Source
from ..store import Store
from ..support import progress
from ..support.scratch import scratch_folder
from .lanes import Lanes
from .measuring import Measured, Place, Unmeasured, prepare_inputs
from .parcels import can_travel
from .recording import Recording, judge_stored
from .surroundings import surroundings

__all__ = ["Means", "exit_code", "judge_stored", "run_plan", "store_as_unmeasurable"]


@dataclass(frozen=True)
class Means:
    """How a plan is carried out. None of it changes what is decoded."""

    reuse: bool = False
    fresh: bool = False
    jobs: int | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        if self.reuse and self.fresh:
            raise UsageError("--fresh reuses nothing; leave it or --reuse out")
        if self.jobs is not None and self.jobs < 1:
            raise UsageError(f"--jobs: {self.jobs} is too few; give 1 or more")
        if self.cluster == "":
            raise UsageError("--cluster: the address is empty; write it like tcp://HOST:8786")


def run_plan(
    plan: Plan, store: Store, label: str | None = None, sources: Sequence[Source] = (), means: Means | None = None
) -> Run:
    """Measures, judges and stores a plan's cells. After Ctrl-C it returns the finished ones, marked interrupted."""
    store.prepare()
    recording = Recording(plan, store, label, sources)
    with suppress(KeyboardInterrupt):
        _fill(recording, plan, store, means or Means())
    return recording.close()


def _fill(recording: Recording, plan: Plan, store: Store, means: Means) -> None:
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        cluster, at_hand = None, {surroundings()}
        if means.cluster is not None:
            from .cluster import Cluster

            cluster = stack.enter_context(closing(Cluster(means.cluster, plan)))
            at_hand |= cluster.surroundings()
        if means.reuse:
            taken = recording.reuse(at_hand)
            progress.notice(f"Reusing {taken} of {len(plan.cells)} cells")
        inputs = prepare_inputs(plan, recording.left, scratch)
        advance = stack.enter_context(progress.bar("Cells", len(recording.left)))

        def finish(place: Place, result: Measured | Unmeasured) -> None:
            recording.add(place, result)
            advance()

        for workload, target in recording.left:
            if workload in plan.unavailable:
                finish((workload, target), Unmeasured(plan.unavailable[workload]))
        if cluster:
            cluster.measure([place for place in recording.left if can_travel(plan, place)], store, means.fresh, finish)
            if staying := dict.fromkeys(target for _, target in recording.left):
                progress.notice(f"Measuring {', '.join(staying)} here, since no other machine has all that it needs")
        Lanes(plan, store, inputs, means.jobs, means.fresh).measure(recording.left, finish)


def store_as_unmeasurable(plan: Plan, store: Store, label: str, reason: str) -> Run:
    """Stores and returns a run in which every cell is an error with this reason."""
    recording = Recording(plan, store, label)
    recording.give_up(reason)
    return recording.close()


def exit_code(run: Run, named_targets: Sequence[str] = ()) -> int:
    if any(cell.status == "fail" for cell in run.cells):
        return 1
    missing = (
        cell.status == "error" or (cell.status == "skipped" and (cell.target in named_targets or _was_due(cell, run)))
        for cell in run.cells
    )
    # A shard may get no cell that can run here; sign-off checks that the shards together cover the suite.
    idle = run.shard is None and not any(cell.status == "pass" for cell in run.cells)
    return 3 if run.interrupted or any(missing) or idle else 0


def _was_due(skipped: Cell, run: Run) -> bool:
    """Whether a skipped cell should have run, given what the team's suite says of its target.

    A target that names no workloads takes those that it can, but it must be able to take one.
    """
    named = run.suite.target_workloads.get(skipped.target)
    if named is None or run.suite.built_in or skipped.skipped_for == "set-up":
        return False
    none_ran = all(cell.status == "skipped" for cell in run.cells if cell.target == skipped.target)
    has_every_workload = {cell.workload for cell in run.cells} >= set(run.suite.workloads) and run.shard is None
    return skipped.skipped_for == "target" or skipped.workload in named or (none_ran and has_every_workload)
