"""Times two sides in turn, in fresh processes, until there is a verdict."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Literal, NamedTuple

from ..schema import TimedPair
from .statistics import LOOKS, paired


class Sample(NamedTuple):
    total_s: float
    cpu_s: float


Which = Literal["base", "head"]
Process = Callable[[], AbstractContextManager[Callable[[], Sample]]]  # starts a worker, and yields its sampler
Clock = Callable[[], float]

MOST_SAMPLES = 40
SAMPLING_SHARE = 1.0  # of the time that starting the pair took: processes differ, and so do one process's samples


def further_pairs(
    sides: dict[Which, Process], earlier: Sequence[TimedPair], cells: int, budget_s: float, now: Clock
) -> Iterator[TimedPair]:
    """Carries on from `earlier`. A pair that has begun is finished, so the budget can be overrun by one."""
    pairs, deadline = list(earlier), now() + budget_s
    while len(pairs) < LOOKS[-1] and now() < deadline:
        if len(pairs) in LOOKS and paired(pairs, cells).verdict != "inconclusive":
            return
        # The process that starts first is measurably slower, so the sides take turns at it.
        pairs.append(time_pair(sides, "head" if len(pairs) % 2 else "base", now))
        yield pairs[-1]


def time_pair(sides: dict[Which, Process], first: Which, now: Clock) -> TimedPair:
    """Both stay loaded and one decodes at a time, in the order ABBA, so that a change of load meets both alike."""
    second: Which = "head" if first == "base" else "base"
    times: dict[str, list[Sample]] = {"base": [], "head": []}
    with ExitStack() as stack:
        began = now()
        samplers = {side: stack.enter_context(sides[side]()) for side in (first, second)}
        until = now() + (now() - began) * SAMPLING_SHARE
        while not times[first] or (now() < until and len(times[first]) < MOST_SAMPLES):
            for side in (first, second, second, first):
                times[side].append(samplers[side]())
    return TimedPair(
        first=first,
        base_s=[each.total_s for each in times["base"]],
        head_s=[each.total_s for each in times["head"]],
        base_cpu_s=[each.cpu_s for each in times["base"]],
        head_cpu_s=[each.cpu_s for each in times["head"]],
    )
