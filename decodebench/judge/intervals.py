"""Intervals for a cell's figures. SciPy is imported late, since it is slow to load."""

from collections.abc import Sequence
from statistics import fmean, stdev

from ..rivals.contest import FALSE_ALARMS

SHOWN = 0.025  # the probability beyond each end of a reported interval


def mean_interval(values: Sequence[float], tail: float = SHOWN) -> tuple[float, float] | None:
    """Student's t interval for the mean, with probability `tail` beyond each end."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    reach = float(stdtrit(len(values) - 1, 1 - tail)) * stdev(values) / len(values) ** 0.5
    return fmean(values) - reach, fmean(values) + reach


def surely_above(values: Sequence[float], limit: float, tests: int = 1) -> bool:
    """Whether the mean is significantly above `limit`, with the false-alarm risk split among `tests` tests."""
    if not values or fmean(values) <= limit:
        return False
    interval = mean_interval(values, FALSE_ALARMS / tests)
    return interval is not None and interval[0] > limit


def share_of_risk(place: int) -> int:
    """The divisor of the risk for the item at this index. The shares sum to 1 at most, however many items follow."""
    return (place + 1) * (place + 2)


def share_interval(count: int, total: int) -> tuple[float, float]:
    """The 95% Clopper-Pearson interval for a proportion."""
    from scipy.special import betaincinv

    low = float(betaincinv(count, total - count + 1, SHOWN)) if count else 0.0
    high = float(betaincinv(count + 1, total - count, 1 - SHOWN)) if count < total else 1.0
    return low, high
