"""Which of a side's stored times count: each measurement once, and none from a busy machine."""

from collections.abc import Sequence
from statistics import median

from ..schema import Latency
from .sides import Sighting


def is_one_measurement(one: Sighting, other: Sighting) -> bool:
    """Whether one reused the other's times, or both those of a third."""
    if not (one.cell.reused_from or other.cell.reused_from):
        return False
    origins = {each.cell.reused_from or each.run.id for each in (one, other)}
    return len(origins) == 1 and one.cell.latency == other.cell.latency


def without_copies_of(originals: Sequence[Sighting], side: Sequence[Sighting]) -> list[Sighting]:
    return [
        each
        for each in side
        if not (each.cell.reused_from and any(is_one_measurement(each, original) for original in originals))
    ]


def distinct(side: Sequence[Sighting]) -> list[Latency]:
    """A copy stands in for a measurement whose own run is not on this side."""
    kept = [each for each in side if not each.cell.reused_from]
    for each in side:
        if each.cell.reused_from:
            kept += without_copies_of(kept, [each])
    return [each.cell.latency for each in kept if each.cell.latency]


def quiet_times(latencies: Sequence[Latency]) -> list[float]:
    """One for each process that has a sample which is not busy."""
    times = []
    for latency in (each for each in latencies if not each.busy):
        times += [median(process.quiet_s) for process in latency.processes if process.quiet_s] or [latency.median_s]
    return times


def all_times(latencies: Sequence[Latency]) -> list[float]:
    """One for each process, busy or not. They may raise a doubt, but never give a verdict."""
    times = []
    for latency in latencies:
        times += [median(process.total_s) for process in latency.processes if process.total_s] or [latency.median_s]
    return times
