"""Holds a cell's times to the limits on latency."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from ..compare import CellComparison, LatencyChange
from ..compare.sides import Sighting
from ..compare.times import all_times, distinct, quiet_times
from ..schema import Latency
from .readings import Reading

WAIVED_SLOWDOWN = 1.25  # times vary, so a waiver is bound to a band of this width rather than to one figure


def latency(measured: Sighting, whole: list[Sighting], bound: float) -> list[Reading]:
    """One reading for each machine, over all its processes."""
    machines: dict[str, list[Sighting]] = defaultdict(list)
    for each in whole:
        if each.cell.latency and not each.cell.latency.emulated:
            machines[each.machine.id].append(each)
    readings = [_on_one_machine(machine, distinct(own), bound) for machine, own in machines.items()]
    untimed = "emulated times say nothing of a device's speed" if measured.cell.latency else "the cell was not timed"
    return readings or [Reading("unapplied", untimed)]


def _on_one_machine(machine: str, latencies: list[Latency], bound: float) -> Reading:
    quiet = quiet_times(latencies)
    times = quiet or all_times(latencies)
    spread = f" ({min(times):.3g} to {max(times):.3g} over {len(times)} processes)" if len(times) > 1 else ""
    detail, fix = f"{median(times):.3g} s{spread} on machine {machine}; the limit is {bound:g} s", ""
    if not quiet:
        detail += ", but the machine was busy in every sample"
        fix = "Run the cell again, without --reuse, while that machine is idle."
    if median(times) > bound:
        sure, band = quiet and min(quiet) > bound, _band(median(times) / bound)
        return Reading("broken" if sure else "inconclusive", detail, [machine, band], exceeded=True, fix=fix)
    return Reading("met" if quiet and max(quiet) <= bound else "inconclusive", detail, fix=fix)


def latency_ratio(
    compared: CellComparison | None, base: Sequence[Sighting], head: Sequence[Sighting], bound: float
) -> Reading:
    change = compared.latency if compared else None
    if compared is None or change is None:
        return _lost_timing(base, head) or Reading("unapplied", "the cell was not timed on both sides")
    reading = _by_the_clock(change, bound)
    if reading.outcome == "broken":
        return reading
    if change.wrong_output:
        fix = "Run the cell again with more `timing.samples`, to catch the decode that goes wrong."
        return Reading("inconclusive", change.reason, "wrong output", exceeded=True, fix=fix)
    if reading.outcome == "met":
        return reading
    return _suspicion(compared, change, reading.detail, bound) or _lost_timing(base, head) or reading


def _by_the_clock(change: LatencyChange, bound: float) -> Reading:
    if change.ratio is None:
        return Reading("unapplied", change.reason)
    if change.interval is None:
        return Reading("inconclusive", f"{change.ratio:.2f}× the base's time, but {change.reason}")
    low, high = change.interval
    detail = f"{change.ratio:.2f}× the base's time ({low:.2f} to {high:.2f}); the limit is {bound:g}×"
    if high <= bound:
        return Reading("met", detail)
    if change.ratio > bound and (change.verdict == "slower" or low > bound):
        return Reading("broken", detail, _band(change.ratio / bound), exceeded=True)
    return Reading("inconclusive", detail)


def _suspicion(compared: CellComparison, change: LatencyChange, detail: str, bound: float) -> Reading | None:
    """Where the clock has no verdict, and yet a figure is beyond the limit by more than drift explains."""
    discounted, calls = change.discounted_ratio or 0, compared.forward_calls
    if discounted > bound:
        if change.ratio is None:
            detail += f", but a token takes at least {discounted:.2f}× the base's time"
        fix = "" if change.remeasurable else "Time the base on the same inputs and options."
        return Reading("inconclusive", detail, _band((change.ratio or discounted) / bound), exceeded=True, fix=fix)
    timed_in_turn = change.basis == "remeasured" and change.interval
    if calls and calls.rose and calls.head > bound * calls.base and not timed_in_turn:
        rise = f"forward calls rose from {calls.base} to {calls.head}"
        return Reading("inconclusive", f"{rise}; {detail}", rise, exceeded=True)
    return None


def _lost_timing(base: Sequence[Sighting], head: Sequence[Sighting]) -> Reading | None:
    before, after = _timed_items(base), _timed_items(head)
    decoded = max((len(each.cell.items) for each in head), default=0)
    if after >= min(before, decoded):
        return None
    detail = f"the base timed {before} of its items, and the head {after or 'none'}"
    return Reading("unapplied", detail, lost=True, fix="Time the head as the base was: see the suite's [timing].")


def _timed_items(side: Sequence[Sighting]) -> int:
    timings = (each.cell.latency for each in side)
    return max((timed.items for timed in timings if timed and not timed.emulated), default=0)


def _band(excess: float) -> int:
    return math.ceil(math.log(excess, WAIVED_SLOWDOWN))
