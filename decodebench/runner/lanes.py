"""Cells on this machine, side by side. A lane is a thread with the cells that share one loaded model."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..errors import CannotMeasure, Unsupported
from ..families.inputs import Inputs
from ..judge.reading import in_doubt
from ..measure.bench import Bench
from ..measure.reference import Reference
from ..measure.reference_workers import ReferenceWorkers
from ..measure.replies import Replies
from ..measure.walks import reference_decodes
from ..plan import Plan
from ..store import Store
from ..support import capacity
from ..support.processes import Children
from ..support.turns import Cores
from ..targets.base import backend_of
from .measuring import Measured, Place, Unmeasured, measure

LANES_A_JOB = 3  # a lane that waits to be timed leaves its core to another
# What a lane may need at its worst, which is an export.
BYTES_A_LANE, COPIES_OF_WEIGHTS = 2**30, 6
WINDING_DOWN_S = 5


@dataclass(frozen=True)
class _Lane:
    work: Callable[[Bench], None]
    memory: int
    emulated: bool = False


class Lanes:
    """`jobs` of None is every core, with the team's own code taking turns."""

    def __init__(self, plan: Plan, store: Store, inputs: dict[str, Inputs], jobs: int | None, fresh: bool) -> None:
        self._plan, self._store, self._inputs = plan, store, inputs
        self._jobs, self._theirs_in_turn = jobs or capacity.cores(), jobs is None
        self._cores, self._replies = Cores(self._jobs), Replies(fresh)
        self._references = ReferenceWorkers(plan.reference, self._replies)
        self._children = Children()
        self._running: dict[Future[None], _Lane] = {}
        self._left: list[Place] = []

    def measure(self, places: list[Place], finish: Callable[[Place, Measured | Unmeasured], None]) -> None:
        """`finish` is called in the lanes' threads. Whatever it raises ends them all."""
        self._left, self._finish = list(places), finish
        free = capacity.free_memory()
        try:
            for lane in self._lanes(places):
                while self._running and not self._has_room(lane, free):
                    self._wait_for_one()
                self._start(lane)
            while self._running:
                self._wait_for_one()
        finally:
            self._children.stop()
            wait(self._running, WINDING_DOWN_S)
            self._references.close_idle()

    def _lanes(self, places: list[Place]) -> list[_Lane]:
        if self._jobs == 1:
            return [_Lane(partial(self._measure_cells, places), 0)]
        groups: dict[object, list[Place]] = defaultdict(list)
        for place in places:
            groups[self._lane_of(place)].append(place)
        lanes = [
            _Lane(partial(self._measure_cells, own), self._memory(own), self._is_emulated(own))
            for own in groups.values()
        ]
        # Where a core is to spare, the reference works while the targets are installed, exported and loaded.
        by_model: dict[Path, list[Place]] = defaultdict(list)
        for place in places:
            by_model[self._plan.cases[place[0]].folder].append(place)
        ahead = [_Lane(partial(self._decode_reference, own), 0) for own in by_model.values()]
        return lanes + ahead[: max(0, self._jobs - len(lanes))]

    def _lane_of(self, place: Place) -> object:
        workload, target = place
        backend = backend_of(self._plan.targets[target])
        # A device's memory is not ours to share out, and two copies of a plugin may want one file or port.
        if backend.device != "cpu" or self._plan.reference.device == "cuda":
            return "in turn"
        if backend.runs_theirs and self._theirs_in_turn:
            return "in turn"
        return target, self._plan.cases[workload].folder

    def _memory(self, places: list[Place]) -> int:
        largest = max(self._inputs[workload].family.checkpoint.weight_bytes for workload, _ in places)
        return BYTES_A_LANE + COPIES_OF_WEIGHTS * largest

    def _is_emulated(self, places: list[Place]) -> bool:
        return all(backend_of(self._plan.targets[target]).emulated for _, target in places)

    def _has_room(self, lane: _Lane, free: int) -> bool:
        if sum(each.memory for each in self._running.values()) + lane.memory > free:
            return False
        # Timed lanes may all wait minutes for one emulated decode, and only another can then use the spare cores.
        alike = sum(each.emulated == lane.emulated for each in self._running.values())
        return alike < (self._jobs if lane.emulated else LANES_A_JOB * self._jobs)

    def _start(self, lane: _Lane) -> None:
        future: Future[None] = Future()

        def work() -> None:
            try:
                self._work(lane)
                future.set_result(None)
            except BaseException as error:
                future.set_exception(error)

        self._running[future] = lane
        # A daemon, so that Ctrl-C need not wait for a download or for another run's export.
        threading.Thread(target=work, daemon=True).start()

    def _work(self, lane: _Lane) -> None:
        self._children.adopt_those_of_this_thread()
        reference = Reference(self._plan.reference, self._references)
        bench = Bench(self._plan, in_doubt, self._store, reference, self._replies, self._cores)
        with self._cores.working():
            try:
                lane.work(bench)
            finally:
                bench.sessions.close()
                reference.release()

    def _wait_for_one(self) -> None:
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            del self._running[future]
            future.result()

    def _measure_cells(self, places: list[Place], bench: Bench) -> None:
        for place in places:
            workload, target = place
            self._finish(place, measure(bench, self._inputs[workload], self._plan.targets[target]))
            self._left.remove(place)
            bench.turns.give_way()

    def _decode_reference(self, places: list[Place], bench: Bench) -> None:
        """Its replies are remembered. So is nothing that fails, which the cell then meets and reports."""
        for place in places:
            workload, target = place
            inputs = self._inputs[workload]
            if (
                inputs.case.options.do_sample
                or inputs.case.obstacle
                or backend_of(self._plan.targets[target]).obstacle()
            ):
                continue
            with suppress(CannotMeasure, Unsupported):
                for segment in (segment for batch in inputs.batches() for segment in batch):
                    decodes = reference_decodes(bench.reference, inputs, segment)
                    while place in self._left and next(decodes, None):
                        bench.turns.give_way()
