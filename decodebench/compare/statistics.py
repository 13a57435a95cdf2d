"""Ratios from paired timing, with their intervals. All arithmetic is on logarithms, one figure a pair of processes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, exp, isclose, log, sqrt
from statistics import fmean, median, variance

from ..schema import Margins, TimedPair
from .results import LatencyVerdict

FALSE_ALARMS = 1 / 200  # the chance that identical code is called slower, over all of a comparison's cells and looks
WRONG_SIDE = 1 / 100  # the chance, at each look, that a ratio right at its limit is put on one side of it
LOOKS = (4, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128)  # the counts of pairs at which a verdict may be given
MARGINS = Margins()
# A busy scheduler rounds short times to its tick, which would pull the median of their ratios towards 1.
SHORTEST_STRETCH_S = 0.04
UNDISTURBED_WITHIN = 0.05  # a sample whose CPU time is this close to its time had a core throughout
_WIDEST = 20.0  # an interval from few processes can overflow a float

Figure = Callable[[TimedPair], float]  # the logarithm of the head's figure over the base's


@dataclass(frozen=True)
class Estimate:
    ratio: float
    interval: tuple[float, float] | None = None

    def verdict(self, margins: Margins = MARGINS) -> LatencyVerdict:
        if self.interval is None:
            return "inconclusive"
        low, high = self.interval
        if low > 1 and self.ratio >= margins.smallest_change:
            return "slower"
        if high < 1 and self.ratio <= 1 / margins.smallest_change:
            return "faster"
        return "same" if low > 1 / margins.same_within and high < margins.same_within else "inconclusive"

    def keeps(self, limit: float) -> bool | None:
        """Whether the ratio is within the limit, or None while the interval straddles it."""
        if self.interval is None or self.interval[0] <= limit < self.interval[1]:
            return None
        return self.interval[1] <= limit


def paired(pairs: Sequence[TimedPair], cells: int, margins: Margins = MARGINS) -> Estimate:
    """The time ratio at the first look that gives a verdict, or else the last. Looks share the false-alarm rate."""
    looks = list(_looks(pairs, time_of, FALSE_ALARMS / cells / len(LOOKS)))
    return next((each for each in looks if each.verdict(margins) != "inconclusive"), looks[-1])


def against_limit(pairs: Sequence[TimedPair], figure: Figure, limit: float) -> Estimate:
    """The ratio at the first look that shows the limit to be met or broken, or else at the last."""
    looks = list(_looks(pairs, figure, WRONG_SIDE))
    return next((each for each in looks if each.keeps(limit) is not None), looks[-1])


def _looks(pairs: Sequence[TimedPair], figure: Figure, tail: float) -> Iterator[Estimate]:
    """First the bare ratio, and then one with Student's interval for each look that the pairs reach."""
    values = [(pair.first, figure(pair)) for pair in pairs]
    yield Estimate(exp(fmean(value for _, value in values)))
    for count in (look for look in LOOKS if look <= len(pairs)):
        # Start order shifts the ratio, so each order has a mean of its own and the two weigh the same.
        orders = [[value for first, value in values[:count] if first == side] for side in ("base", "head")]
        if min(map(len, orders)) < 2:
            continue
        pooled = sum((len(each) - 1) * variance(each) for each in orders) / (count - 2)
        error = sqrt(pooled * sum(1 / len(each) for each in orders)) / 2
        centre, reach = fmean(map(fmean, orders)), min(error * t_quantile(count - 2, tail), _WIDEST)
        yield Estimate(exp(centre), (exp(centre - reach), exp(centre + reach)))


def memory_of(pair: TimedPair) -> float:
    assert pair.memory
    return log(pair.memory[1] / pair.memory[0])


def time_of(pair: TimedPair) -> float:
    """The pair's median log time ratio. Stretches of adjacent samples are compared, as they met the same load."""
    # If few samples were disturbed, compare singly: the median drops them, whereas stretches would mix them in.
    size = 1 if _mostly_undisturbed(pair) else ceil(SHORTEST_STRETCH_S / median(pair.base_s + pair.head_s))
    count = max(1, len(pair.base_s) // size)
    edges = [len(pair.base_s) * at // count for at in range(count + 1)]
    return median(log(sum(pair.head_s[start:end]) / sum(pair.base_s[start:end])) for start, end in pairwise(edges))


def _mostly_undisturbed(pair: TimedPair) -> bool:
    def undisturbed(times: list[float], cpu_times: list[float]) -> list[bool]:
        return [isclose(*both, rel_tol=UNDISTURBED_WITHIN) for both in zip(times, cpu_times, strict=False)]

    neighbours = zip(undisturbed(pair.base_s, pair.base_cpu_s), undisturbed(pair.head_s, pair.head_cpu_s), strict=False)
    return sum(map(all, neighbours)) > len(pair.base_s) / 2


def t_quantile(freedom: float, tail: float) -> float:
    from scipy.special import stdtrit  # scipy.stats takes a second longer to import

    return float(stdtrit(freedom, 1 - tail))
