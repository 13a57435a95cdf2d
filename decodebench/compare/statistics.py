"""Ratios of times, with their intervals and verdicts. All arithmetic is on logarithms, one figure a process."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, exp, isclose, log, sqrt
from statistics import fmean, median, variance

from ..schema import Margins, TimedPair
from .results import LatencyVerdict

FALSE_ALARMS = 1 / 200  # the chance that identical code is called slower, over all of a comparison's cells and looks
LOOKS = (4, 6, 8, 10, 12, 16, 24, 32, 48, 64, 96, 128)  # the counts of pairs at which a verdict may be given
# 5% more work in the model's layers takes a little over 4% more time, since the rest of a decode stays as it is.
MARGINS = Margins(smallest_change=1.025, same_within=1.04)
DRIFT = 1.5  # how far a machine's speed is allowed to have moved between two runs
# A busy scheduler rounds short times to its tick, which would pull the median of their ratios towards 1.
SHORTEST_STRETCH_S = 0.04
UNDISTURBED_WITHIN = 0.05  # a sample whose CPU time is this close to its time had a core throughout
_WIDEST = 20.0  # an interval from two processes can overflow a float


@dataclass(frozen=True)
class Estimate:
    ratio: float
    interval: tuple[float, float] | None = None
    margins: Margins = MARGINS

    @property
    def verdict(self) -> LatencyVerdict:
        if self.interval is None:
            return "inconclusive"
        low, high = self.interval
        smallest, same_within = self.margins.smallest_change, self.margins.same_within
        if low > 1 and self.ratio >= smallest:
            return "slower"
        if high < 1 and self.ratio <= 1 / smallest:
            return "faster"
        return "same" if low > 1 / same_within and high < same_within else "inconclusive"


def paired(pairs: Sequence[TimedPair], cells: int, margins: Margins = MARGINS) -> Estimate:
    """The first look that gives a verdict, or else the last. Each look spends an equal share of the risk."""
    estimate = Estimate(exp(fmean(map(_log_ratio, pairs))))
    for count in (look for look in LOOKS if look <= len(pairs)):
        # Start order shifts the ratio, so each order has a mean of its own and the two weigh the same.
        orders = [[_log_ratio(pair) for pair in pairs[:count] if pair.first == side] for side in ("base", "head")]
        if min(map(len, orders)) < 2:
            continue
        pooled = sum((len(each) - 1) * variance(each) for each in orders) / (count - 2)
        error = sqrt(pooled * sum(1 / len(each) for each in orders)) / 2
        centre = fmean(map(fmean, orders))
        estimate = _estimate(centre, error * t_quantile(count - 2, FALSE_ALARMS / cells / len(LOOKS)), margins)
        if estimate.verdict != "inconclusive":
            break
    return estimate


def unpaired(base_s: Sequence[float], head_s: Sequence[float], cells: int) -> Estimate:
    """Welch's interval over processes, widened by DRIFT: a run's processes share whatever the machine was doing."""
    sides = [list(map(log, times)) for times in (base_s, head_s)]
    centre = fmean(sides[1]) - fmean(sides[0])
    if min(map(len, sides)) < 2:
        return Estimate(exp(centre))
    shares = [variance(side) / len(side) for side in sides]
    spread = sum(share**2 / (len(side) - 1) for share, side in zip(shares, sides, strict=True))
    noise = sqrt(sum(shares)) * t_quantile(sum(shares) ** 2 / spread, FALSE_ALARMS / cells) if spread else 0
    return _estimate(centre, noise + log(DRIFT))


def _log_ratio(pair: TimedPair) -> float:
    """Neighbouring samples met the same machine, so each stretch of them is held against its neighbour."""
    # Where few samples waited, the median does best to leave those out, and a longer stretch would take them in.
    size = 1 if _mostly_undisturbed(pair) else ceil(SHORTEST_STRETCH_S / median(pair.base_s + pair.head_s))
    count = max(1, len(pair.base_s) // size)
    edges = [len(pair.base_s) * at // count for at in range(count + 1)]
    return median(log(sum(pair.head_s[start:end]) / sum(pair.base_s[start:end])) for start, end in pairwise(edges))


def _mostly_undisturbed(pair: TimedPair) -> bool:
    def undisturbed(times: list[float], cpu_times: list[float]) -> list[bool]:
        return [isclose(*both, rel_tol=UNDISTURBED_WITHIN) for both in zip(times, cpu_times, strict=False)]

    neighbours = zip(undisturbed(pair.base_s, pair.base_cpu_s), undisturbed(pair.head_s, pair.head_cpu_s), strict=False)
    return sum(map(all, neighbours)) > len(pair.base_s) / 2


def _estimate(centre: float, reach: float, margins: Margins = MARGINS) -> Estimate:
    reach = min(reach, _WIDEST)
    return Estimate(exp(centre), (exp(centre - reach), exp(centre + reach)), margins)


def t_quantile(freedom: float, tail: float) -> float:
    from scipy.special import stdtrit  # slow to import, and most stored runs give no interval

    return float(stdtrit(freedom, 1 - tail))
