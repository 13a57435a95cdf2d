"""Coordinates for the report's small SVG charts, which must print and need no script."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...compare import LatencyChange

WIDTH, HEIGHT, MARGIN = 160, 34, 5
WIDEST_RATIO = 3.0  # the interval chart runs from a third of the base's time to three times it


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    index: int


def dots(values: Sequence[float | None], top: float | None = None) -> list[Dot]:
    """From zero to `top` or the largest value, so that noise does not look like a cliff."""
    top = max([top or 0, *(value for value in values if value is not None)]) or 1
    step = (WIDTH - 2 * MARGIN) / max(1, len(values) - 1)
    return [
        Dot(round(MARGIN + at * step, 1), round(HEIGHT - MARGIN - (HEIGHT - 2 * MARGIN) * value / top, 1), at)
        for at, value in enumerate(values)
        if value is not None
    ]


def interval(change: LatencyChange) -> list[float]:
    """The low end, the ratio and the high end on a logarithmic axis with 1 in the middle."""

    def x(ratio: float) -> float:
        share = max(-1.0, min(1.0, math.log(max(ratio, 1e-9), WIDEST_RATIO)))
        return round(WIDTH / 2 + share * (WIDTH / 2 - MARGIN), 1)

    ratio = change.ratio or 1.0
    low, high = change.interval or (ratio, ratio)
    return [x(low), x(ratio), x(high)]
