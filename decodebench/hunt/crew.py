"""Threads with warm workers, which measure and judge one trial after another and write nothing to disk."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from ..errors import CannotMeasure, Fault, Unsupported, UsageError
from ..families.inputs import Inputs
from ..judge.cell import judge_cell
from ..measure.bench import Bench
from ..measure.describing import identity_of
from ..measure.measurement import Measurement
from ..measure.reference import Reference
from ..measure.reference_workers import ReferenceWorkers
from ..measure.replies import Replies
from ..measure.sessions import Session, Sessions
from ..plan import Plan, Target
from ..runner.measuring import JUDGE
from ..schema import Cell, CellEvidence, CellFacts, Conditions, Finding, SegmentEvidence, Stop, Trace
from ..schema.evidence import judged_probe
from ..store import Store
from ..store.memory import MemoryStore
from ..support import capacity, progress
from ..support.processes import raise_if_stopped, thread_pool
from ..support.turns import Cores
from ..targets.base import Launch
from ..targets.launcher import Launcher
from .trials import SETTINGS, Ground, Trial

T = TypeVar("T")
BYTES_A_WORKER, BYTES_A_PARAMETER = 2**30, 12  # three copies in fp32, as in an export
MOST_HANDS = 6  # more would wait for the judge, which has one core


@dataclass(frozen=True)
class Result:
    trial: Trial
    cell: Cell
    evidence: CellEvidence
    traces: Store

    def segment_of(self, finding: Finding) -> SegmentEvidence:
        """The segment that the finding is about, or the first one if it is about the whole cell."""
        segments = self.evidence.segments
        return next(
            (each for each in segments if (each.item, each.window) == (finding.item, finding.window)), segments[0]
        )

    def decode(self, segment: SegmentEvidence, probe: str) -> Trace:
        return self.traces.trace(segment.decodes[probe][0])

    def judged(self, segment: SegmentEvidence) -> Trace:
        return self.decode(segment, judged_probe(segment.decodes))


class _Replies(Replies):
    """Keeps workers' replies in memory for one trial, since no other hunt will make the same requests."""

    def __init__(self) -> None:
        super().__init__()
        self.answers: dict[str, Any] = {}

    def get(self, key: str, ask: Callable[[], Any], lock: AbstractContextManager[Any] | None = None) -> Any:
        with lock or nullcontext():
            if key not in self.answers:
                self.answers[key] = ask()
            return self.answers[key]


class Hand:
    """A set of workers, the reference's and each target's, used by one job at a time."""

    def __init__(self, plan: Plan, scratch: Path, cores: Cores) -> None:
        self._plan, self._scratch, self._cores = plan, scratch, cores
        self._replies = _Replies()
        self._reference = Reference(plan.reference, ReferenceWorkers(plan.reference, self._replies))
        self._sessions = {name: Sessions() for name in plan.targets}
        self._launches: dict[str, dict[str, Launch]] = defaultdict(dict)  # by target and settings
        self._last: Trial | None = None

    def attempt(self, trial: Trial, target: str) -> Result:
        raise_if_stopped()
        if trial is not self._last:
            self._replies.answers.clear()
        self._last, traces, plan = trial, MemoryStore(), replace(self._plan, sampled_tokens=trial.draws)
        bench = Bench(plan, JUDGE, traces, self._reference, self._replies, self._cores, self._sessions[target], False)
        inputs = self.inputs(trial)
        try:
            with progress.without_bars():
                evidence = Measurement(bench, inputs, *self._target(trial, target)).run()
            cell = judge_cell(evidence, traces.trace)
        except UsageError:
            raise
        except Exception as error:  # a bug in decodebench also costs only this case
            reason = f"decodebench failed with {trial.written}: {error!r}"
            facts = CellFacts(**identity_of("fault", plan.targets[target]))
            conditions = Conditions(options=inputs.case.options, vocabulary=inputs.family.vocabulary)
            evidence = CellEvidence(
                facts=facts, conditions=conditions, suite="", stop=Stop(status="error", reason=reason)
            )
            cell = judge_cell(evidence, traces.trace)
        raise_if_stopped()  # a worker that was stopped has not crashed
        return Result(trial, cell, evidence, traces)

    def inputs(self, trial: Trial) -> Inputs:
        return Inputs(trial.case(), self._scratch, trial.ground.family)

    def is_taken(self, trial: Trial) -> bool:
        """Whether any of the model's targets takes the trial's options, as far as is known without a worker."""
        launchers = (Launcher(self._target(trial, name)[0], self.inputs(trial)) for name in trial.ground.targets)
        return any(not each.inputs.case.obstacle for each in launchers)

    def is_accepted(self, trial: Trial) -> bool:
        """Like `is_taken`, but also asks the targets' workers."""
        return self.is_taken(trial) and any(self._accepts(trial, name) for name in trial.ground.targets)

    def _accepts(self, trial: Trial, target: str) -> bool:
        try:
            with suppress(Fault, CannotMeasure):  # the case itself will report these
                session, request = self._session(trial, target)
                session.call("described", request)
        except Unsupported:
            return False
        return True

    def launch(self, trial: Trial, target: str) -> Launch:
        return self._session(trial, target)[0].launch

    def described(self, trial: Trial, target: str) -> dict[str, Any] | None:
        """The arguments of the trial's call as its runtime names them, or None if its adapter cannot give them."""
        session, request = self._session(trial, target)
        with suppress(Fault, Unsupported):
            return cast(dict[str, Any] | None, session.call("described", request))
        return None

    def _session(self, trial: Trial, name: str) -> tuple[Session, dict[str, Any]]:
        """The target's session, and the request for the trial's first batch."""
        target, launches = self._target(trial, name)
        launcher = Launcher(target, self.inputs(trial), launches=launches)
        batch = next(launcher.inputs.batches())
        return self._sessions[name].get(launcher.launch(batch), target.keys["timeout"]), launcher.inputs.request(batch)

    def _target(self, trial: Trial, name: str) -> tuple[Target, dict[str, Launch]]:
        target = trial.on(self._plan.targets[name])
        return target, self._launches[repr((name, target.keys.get(SETTINGS)))]

    def close(self) -> None:
        for sessions in self._sessions.values():
            sessions.close()
        self._reference.close()


def crew_size(ground: Ground) -> int:
    """How many sets of workers to run: one per core, up to MOST_HANDS and as far as memory allows."""
    a_hand = (1 + len(ground.targets)) * (BYTES_A_WORKER + BYTES_A_PARAMETER * ground.family.checkpoint.parameters)
    return max(1, min(capacity.cores(), MOST_HANDS, capacity.free_memory() // a_hand))


class Crew(ExitStack):
    """A thread pool with one `Hand` per thread, for one model. Leaving the context ends their workers."""

    def __init__(self, plan: Plan, scratch: Path, size: int) -> None:
        super().__init__()
        self._cores = Cores(size)
        self._idle = [self.enter_context(closing(Hand(plan, scratch, self._cores))) for _ in range(size)]
        self._pool = self.enter_context(thread_pool(size))

    @property
    def any_hand(self) -> Hand:
        """An arbitrary `Hand`, for calls that need no worker."""
        return self._idle[0]

    def each(self, jobs: Iterable[Callable[[Hand], T]]) -> Iterator[T]:
        """Runs the jobs in parallel. Results come in the jobs' order, so that timing affects nothing."""
        return self._pool.map(self._work, jobs)

    def _work(self, job: Callable[[Hand], T]) -> T:
        hand = self._idle.pop()
        try:
            with self._cores.working():
                return job(hand)
        finally:
            self._idle.append(hand)
