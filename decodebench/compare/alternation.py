"""Paired timing: interleaves the base and the head of some cells, in fresh processes, until each has a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from ..errors import CannotMeasure, Fault, Unsupported
from ..schema import TimedPair
from .statistics import LOOKS

Which = Literal["base", "head"]
Clock = Callable[[], float]

MOST_PASSES = 40
LONG_PASS_S = 10  # one pass of this length has averaged over the noise by itself


class Sample(NamedTuple):
    total_s: float
    cpu_s: float
    memory: int = 0


class Runnable(Protocol):
    """One side of one cell. Cells may share their workers."""

    @property
    def batches(self) -> int: ...

    def start(self) -> Sample:
        """Loads the model if needed and warms it up. Returns the load time and the peak memory."""

    def decode(self, batch: int) -> Sample: ...

    def stop(self) -> None: ...


@dataclass
class Contest:
    """The paired timing of one cell: its two sides, and the pairs of processes timed so far."""

    sides: dict[Which, Runnable]
    is_settled: Callable[[list[TimedPair]], bool]
    pairs: list[TimedPair] = field(default_factory=list)
    error: Exception | None = None

    @property
    def is_open(self) -> bool:
        return not self.error and len(self.pairs) < LOOKS[-1] and not (self.pairs and self.is_settled(self.pairs))


def run_contests(contests: Sequence[Contest], budget_s: float, now: Clock) -> None:
    """Times cells that share workers, in rounds, for `budget_s` a cell. A round that has begun is finished."""
    deadline = now() + budget_s * len(contests)
    while (left := [each for each in contests if each.is_open]) and now() < deadline:
        # The process that starts first is measurably slower, so the sides alternate in starting first.
        order: tuple[Which, Which] = ("head", "base") if len(left[0].pairs) % 2 else ("base", "head")
        try:
            _round(left, order, now)
        finally:
            for side in (side for contest in left for side in contest.sides.values()):
                side.stop()


def _round(contests: list[Contest], order: tuple[Which, Which], now: Clock) -> None:
    starting_s = 0.0
    for contest in contests:
        try:
            began = now()
            loads = {side: contest.sides[side].start() for side in order}
            # Times vary both between processes and within one, so spend as long on sampling as on starting.
            starting_s = starting_s or now() - began
            passes = _passes(contest.sides, order, starting_s / len(contests), now)
            contest.pairs.append(_pair(order[0], loads, passes))
        except (CannotMeasure, Unsupported, Fault) as error:
            contest.error = error


def _passes(
    sides: dict[Which, Runnable], order: tuple[Which, Which], seconds: float, now: Clock
) -> dict[Which, list[Sample]]:
    """One sample per pass over all the items. Sides decode one at a time, in ABBA order, so load affects both."""
    passes: dict[Which, list[Sample]] = {side: [] for side in order}
    began = now()
    for count in range(1, MOST_PASSES + 1):
        samples: dict[Which, list[Sample]] = {side: [] for side in order}
        for batch in range(max(side.batches for side in sides.values())):
            for side in order if (count + batch) % 2 else reversed(order):
                if batch < sides[side].batches:
                    samples[side].append(sides[side].decode(batch))
        for side, own in samples.items():
            passes[side].append(together(own))
        if now() - began >= (max(seconds, LONG_PASS_S) if count % 2 else seconds):
            break
    return passes


def together(samples: Sequence[Sample]) -> Sample:
    total_s, cpu_s, peaks = zip(*samples, strict=True)
    return Sample(sum(total_s), sum(cpu_s), max(peaks))


def _pair(first: Which, loads: dict[Which, Sample], passes: dict[Which, list[Sample]]) -> TimedPair:
    peaks = {side: together([loads[side], *own]).memory for side, own in passes.items()}
    return TimedPair(
        first=first,
        base_s=[each.total_s for each in passes["base"]],
        head_s=[each.total_s for each in passes["head"]],
        base_cpu_s=[each.cpu_s for each in passes["base"]],
        head_cpu_s=[each.cpu_s for each in passes["head"]],
        memory=(peaks["base"], peaks["head"]) if all(peaks.values()) else None,
        load_s=(loads["base"].total_s, loads["head"].total_s),
    )
