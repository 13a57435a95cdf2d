"""Holds a cell's instructions to the base's."""

import math
from collections.abc import Sequence

from ..compare.instructions import instruction_change
from ..compare.sides import Sighting
from .readings import Reading

WAIVED_BAND = 1.0025  # no two counts are quite equal, so a waiver is bound to a band of this width


def can_be_counted(sightings: Sequence[Sighting]) -> bool:
    cells = (each.cell for each in sightings)
    return any(cell.instructions or (cell.placement and cell.placement.emulated) for cell in cells)


def instruction_ratio(base: Sequence[Sighting], head: Sequence[Sighting], bound: float) -> Reading:
    change = instruction_change(base, head, bound)
    if change is None:
        return Reading("unapplied", "they were not counted on both sides")
    if change.lost and not (change.rose or change.suspect):
        fix = "Count the head as the base was: see the suite's [timing], and the target's `encoder` and `launch`."
        return Reading("unapplied", change.reason, lost=True, fix=fix)
    if change.ratio is None or change.base is None or change.head is None:
        return Reading("unapplied", change.reason)
    detail = (
        f"{change.figure} instructions ({change.base.total:,} to {change.head.total:,}); "
        f"the limit is {bound - 1:+.2%}; {change.reason}"
    )
    # With the base's count in it, a waiver for one rise does not cover the next release's as well.
    identity = [change.head.core, _band(change.base.total), _band(change.ratio)]
    if change.rose:
        return Reading("broken", detail, identity, exceeded=True)
    if change.suspect:
        fix = "Count both sides with one emulator, on inputs for which they decode as many tokens."
        return Reading("inconclusive", detail, identity, exceeded=True, fix=fix)
    return Reading("inconclusive" if change.verdict == "inconclusive" else "met", detail)


def _band(value: float) -> int:
    return round(math.log(value, WAIVED_BAND))
