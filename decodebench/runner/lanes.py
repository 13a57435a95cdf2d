"""Measures cells in parallel on this machine. A lane is a thread with the cells that share one loaded model."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..environments import memory
from ..environments.memory import HOST, Need
from ..errors import CannotMeasure, Fault, Unsupported
from ..families.inputs import Inputs
from ..measure.bench import Bench
from ..measure.reference import Reference
from ..measure.reference_workers import ReferenceWorkers
from ..measure.replies import Replies
from ..plan import Plan
from ..store import Store
from ..support import cache, capacity
from ..support.processes import thread_pool
from ..support.turns import Cores
from ..targets.base import Backend, backend_of
from .measuring import JUDGE, Measured, Place, Unmeasured, measure

LANES_A_JOB = 3  # a lane that waits to be timed leaves its core to another
BYTES_A_LANE = 2**30  # besides its model
COPIES_IN_AN_EXPORT = 6  # of the weights in fp32, at the worst


@dataclass(frozen=True)
class _Lane:
    work: Callable[[Bench], None]
    places: list[Place] = field(default_factory=list)  # the cells that it measures
    emulated: bool = False


class Lanes:
    """Schedules lanes within cores and memory. `jobs=None` uses every core, but runs the team's code serially."""

    def __init__(self, plan: Plan, store: Store, inputs: dict[str, Inputs], jobs: int | None, fresh: bool) -> None:
        self._plan, self._store, self._inputs = plan, store, inputs
        self._jobs, self._theirs_in_turn = jobs or capacity.cores(), jobs is None
        self._cores, self._replies = Cores(self._jobs), Replies(fresh)
        self._references = ReferenceWorkers(plan.reference, self._replies, self._jobs)
        self._running: dict[Future[None], _Lane] = {}

    def measure(self, places: list[Place], finish: Callable[[Place, Measured | Unmeasured], None]) -> None:
        """Measures the cells, calling `finish` for each in its lane's thread. An exception from it ends all lanes."""
        self._finish, self._free = finish, capacity.free_memory()
        cases = {self._model_of(place): self._plan.cases[place[0]] for place in places}
        self._reference_needs = {model: self._references.need(case) for model, case in cases.items()}
        lanes = self._lanes([place for place in places if not self._refused(place)])
        try:
            with thread_pool(max(1, len(lanes))) as pool:
                for lane in lanes:
                    while self._running and not self._has_room(lane):
                        self._wait_for_one()
                    self._running[pool.submit(self._work, lane)] = lane
                while any(lane.places for lane in self._running.values()):
                    self._wait_for_one()
        finally:
            for model in self._reference_needs:
                self._references.release(model)
            self._references.close_idle()

    def _refused(self, place: Place) -> bool:
        """Whether the cell's reference cannot fit in memory. If so, finishes the cell before its target starts."""
        try:
            if self._can_run(place):
                memory.require(self._reference_needs[self._model_of(place)])
        except CannotMeasure as error:
            self._finish(place, Unmeasured(str(error)))
            return True
        return False

    def _lanes(self, places: list[Place]) -> list[_Lane]:
        groups: dict[object, list[Place]] = defaultdict(list)
        for place in places:
            groups[self._lane_of(place)].append(place)
        lanes = [_Lane(partial(self._measure_cells, own), own, self._is_emulated(own)) for own in groups.values()]
        return lanes + self._early_starts(places)[: max(0, self._jobs - len(lanes))]

    def _early_starts(self, places: list[Place]) -> list[_Lane]:
        """Extra lanes for spare cores: each loads a reference while its targets are installed, exported and loaded."""
        by_model: dict[Path, list[Place]] = defaultdict(list)
        needs = set()
        for place in filter(self._can_run, places):
            by_model[self._model_of(place)].append(place)
            needs |= {self._need_of_target(place), self._reference_needs[self._model_of(place)]}
        if not memory.fit_together(*needs):
            return []
        return [_Lane(partial(self._start_reference, own)) for own in by_model.values()]

    def _lane_of(self, place: Place) -> object:
        backend = self._backend_of(place)
        # A GPU or a board runs one target at a time, and two copies of a plugin may want one file or port.
        if self._jobs == 1 or backend.device != "cpu" or (backend.runs_theirs and self._theirs_in_turn):
            return "in turn"
        return place[1], self._model_of(place)

    def _model_of(self, place: Place) -> Path:
        return self._plan.cases[place[0]].folder

    def _backend_of(self, place: Place) -> Backend:
        return backend_of(self._plan.targets[place[1]])

    def _can_run(self, place: Place) -> bool:
        return not (self._plan.cases[place[0]].obstacle or self._backend_of(place).obstacle())

    def _need_of_target(self, place: Place) -> Need:
        return self._backend_of(place).need(self._inputs[place[0]].family.checkpoint)

    def _memory(self, lanes: list[_Lane]) -> int:
        """The lanes' worst-case host memory in bytes: each lane's largest target or export, plus the references."""

        def peak(place: Place) -> int:
            need = self._need_of_target(place)
            exported = COPIES_IN_AN_EXPORT * 4 * need.parameters if self._backend_of(place).exporters else 0
            return BYTES_A_LANE + max(need.weights if HOST in need.places else 0, exported)

        models = {self._model_of(place) for lane in lanes for place in lane.places}
        references = sum(self._reference_needs[model].wanted(HOST) for model in models)
        return references + sum(max(map(peak, lane.places), default=0) for lane in lanes)

    def _is_emulated(self, places: list[Place]) -> bool:
        return all(self._backend_of(place).emulated for place in places)

    def _has_room(self, lane: _Lane) -> bool:
        if lane.places and self._memory([*self._running.values(), lane]) > self._free:
            return False
        # Count emulated lanes separately: timed lanes may all wait minutes for one, and only others can use the cores.
        alike = sum(each.emulated == lane.emulated for each in self._running.values())
        return alike < (self._jobs if lane.emulated else LANES_A_JOB * self._jobs)

    def _work(self, lane: _Lane) -> None:
        reference = Reference(self._plan.reference, self._references)
        bench = Bench(self._plan, JUDGE, self._store, reference, self._replies, self._cores)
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
            self._references.release(self._model_of(place))
            bench.turns.give_way()

    def _start_reference(self, places: list[Place], bench: Bench) -> None:
        """Preloads the reference until one of these cells is done. A failure is left for that cell to report."""
        cases = [self._plan.cases[workload] for workload, _ in places]
        work = cache.digest(sorted({case.digest for case in cases}))  # correct targets all need the same replies
        with suppress(CannotMeasure, Fault, Unsupported):
            self._references.hold(cases[0].folder, cases[0]).load_for(work)
