"""Steps and slow drift in a long series, such as one cell's latency over a history."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from math import isfinite
from typing import Literal

from ..schema import Record

SMALLEST_CHANGE = 0.05
SHORTEST_LEVEL = 2  # a lone point in a noisy series is an outlier
FEWEST_NOISY = 2 * SHORTEST_LEVEL  # the fewest points in which a change can show
GROSS_STEP = 1.5  # a ratio that is a step however short the series
SHORTEST_DRIFT = 8
DRIFT_CONFIDENCE = 0.999
MOST_FITTED = 400  # points; Theil and Sen's fit is quadratic


class Change(Record):
    kind: Literal["step", "drift"]
    start: int  # the index of the last point at the old level
    end: int  # the index of the first point at the new level
    before: float
    after: float

    @property
    def rose(self) -> bool:
        return self.after > self.before

    @property
    def ratio(self) -> float | None:
        return self.after / self.before if self.before else None


Series = tuple[tuple[int, float], ...]  # index and value


def find_changes(
    values: Sequence[float | None], *, smallest: float = SMALLEST_CHANGE, noisy: bool = True
) -> list[Change]:
    """Changes of at least `smallest` of the level, in order. None and NaN are gaps.

    Pass `noisy=False` for a figure that repeats exactly, such as token accuracy: every move is then a step.
    """
    points = tuple((at, value) for at, value in enumerate(values) if value is not None and isfinite(value))
    if not noisy:
        return [
            Change(kind="step", start=start, end=end, before=before, after=after)
            for (start, before), (end, after) in pairwise(points)
            if before != after
        ]
    if len(points) < FEWEST_NOISY or len({value for _, value in points}) == 1:
        return []
    changes: list[Change] = []
    stretches = _stretches(_levels(points))
    for earlier, later in pairwise(stretches):
        before, after = _ends(earlier)[1], _ends(later)[0]
        changes.append(Change(kind="step", start=earlier[-1][0], end=later[0][0], before=before, after=after))
    for stretch in stretches:
        before, after = _ends(stretch)
        changes.append(Change(kind="drift", start=stretch[0][0], end=stretch[-1][0], before=before, after=after))
    large = (each for each in changes if abs(each.after - each.before) > smallest * abs(each.before))
    return sorted(large, key=lambda each: (each.start, each.end))


def find_count_changes(values: Sequence[float | None], most: float) -> list[Change]:
    """Steps and drifts beyond the ratio `most` in a nearly noiseless series, such as instruction counts."""
    points = [(at, value) for at, value in enumerate(values) if value is not None and isfinite(value)]
    changes = []
    level = 0  # the point at which the present level began
    for now, (end, after) in enumerate(points[1:], 1):
        earlier: dict[Literal["step", "drift"], int] = {"step": now - 1, "drift": level}
        for kind, then in earlier.items():
            start, before = points[then]
            if max(before, after) > most * min(before, after):
                changes.append(Change(kind=kind, start=start, end=end, before=before, after=after))
                level = now
                break
    return changes


def _levels(points: Series) -> list[Series]:
    from asv.step_detect import detect_steps  # importing asv loads all its plugins

    values = [value for _, value in points]
    cuts = {0, len(points), *(left for left, *_ in detect_steps(values)), *_gross_steps(values)}
    levels = (points[left:right] for left, right in pairwise(sorted(cuts)))
    return [level for level in levels if len(level) >= SHORTEST_LEVEL] or [points]


def _gross_steps(values: list[float]) -> Iterator[int]:
    """Where the level jumps. In a short series, asv takes even a threefold rise that ends again for noise."""
    for at in range(SHORTEST_LEVEL, len(values) - SHORTEST_LEVEL + 1):
        low, high = sorted((values[at - SHORTEST_LEVEL : at], values[at : at + SHORTEST_LEVEL]), key=max)
        if min(high) > GROSS_STEP * max(low):
            yield at


def _stretches(levels: list[Series]) -> list[Series]:
    """Joins neighbouring levels where one line fits about as well as two, since asv fits a slope as steps."""
    stretches = levels[:1]
    for level in levels[1:]:
        joined = stretches[-1] + level
        if _misfit(joined) <= 1.2 * (_misfit(stretches[-1]) + _misfit(level)):
            stretches[-1] = joined
        else:
            stretches.append(level)
    return stretches


def _misfit(points: Series) -> float:
    (first, last), span = _ends(points), points[-1][0] - points[0][0]
    return sum(abs(value - first - (last - first) * (at - points[0][0]) / span) for at, value in points)


@lru_cache(maxsize=64)
def _ends(points: Series) -> tuple[float, float]:
    """The fitted values at the first and last point. They are equal unless there surely is a slope."""
    import numpy as np
    from scipy.stats import theilslopes

    places, values = np.array(points).T
    if len(points) >= SHORTEST_DRIFT and np.ptp(values):
        every = 1 + len(points) // MOST_FITTED
        slope, start, low, high = theilslopes(values[::every], places[::every], DRIFT_CONFIDENCE, method="joint")
        if low > 0 or high < 0:
            return float(start + slope * places[0]), float(start + slope * places[-1])
    return float(np.median(values)), float(np.median(values))
