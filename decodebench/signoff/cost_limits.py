"""Checks a cell's time, memory, instructions and size against their limits."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from ..compare import CellComparison, LatencyChange
from ..compare.instructions import instruction_change
from ..compare.sides import Sighting, fullest
from ..compare.statistics import Figure, against_limit, memory_of, time_of
from ..schema import Samples, TimedPair
from ..support.text import megabytes, seconds
from .policy import Measure
from .readings import Reading

PAIRED: dict[Measure, Figure] = {"max_latency_ratio": time_of, "max_memory_ratio": memory_of}
SAME = Reading("met", "the same code, packages and files ran", 1.0)
SLIGHT_BYTES = 10_000  # growth up to this passes whatever the ratio, as for a small file of settings


def usable_pairs(pairs: list[TimedPair], measure: Measure) -> list[TimedPair]:
    return [pair for pair in pairs if pair.memory or measure != "max_memory_ratio"]


def paired_ratio(change: LatencyChange | None, measure: Measure, bound: float) -> list[Reading]:
    """Checks a time or memory ratio against its limit, with one reading per machine that ran paired timing."""
    if change is None:
        return [Reading("unapplied", "the cell is not timed")]
    if change.basis == "identity":
        return [SAME]
    if not change.remeasurable:
        return [Reading("unapplied", change.reason)]
    if change.wrong_output or not change.pairs:
        fix = "Keep each release's files where git or the suite can tell them apart." if change.problem else ""
        return [Reading("inconclusive", change.problem or "it has no paired timing against the base", fix=fix)]
    by_machine = [own for pairs in change.pairs if (own := usable_pairs(pairs, measure))]
    readings = [_on_one_machine(pairs, measure, bound, change.problem) for pairs in by_machine]
    return readings or [Reading("unapplied", "this system does not report a process's peak memory")]


def _on_one_machine(pairs: list[TimedPair], measure: Measure, bound: float, problem: str | None) -> Reading:
    estimate = against_limit(pairs, PAIRED[measure], bound)
    if measure == "max_memory_ratio":
        peaks = zip(*filter(None, (pair.memory for pair in pairs)), strict=True)
        what, figures = "memory", [megabytes(median(side)) for side in peaks]
    else:
        times = zip(*((median(pair.base_s), median(pair.head_s)) for pair in pairs), strict=True)
        what, figures = "time", [seconds(median(side)) for side in times]
    spread = "; {:.2f} to {:.2f}×".format(*estimate.interval) if estimate.interval else ""
    detail = f"{estimate.ratio:.2f}× the base's {what} ({' → '.join(figures)}{spread}); the limit is {bound:g}×"
    if (keeps := estimate.keeps(bound)) is None:
        return Reading("inconclusive", f"{detail}; {problem}" if problem else detail, estimate.ratio)
    return Reading("met" if keeps else "broken", detail, estimate.ratio)


def size_ratio(cell: CellComparison, bound: float) -> list[Reading]:
    base, head = cell.model_bytes
    if not base:
        return [Reading("unapplied", "the size of the base's files is not known")]
    if head is None:
        return [Reading("inconclusive", "the size of the base's files was known, and that of these is not")]
    detail = f"{head / base:.2f}× the base's size ({megabytes(base)} → {megabytes(head)}); the limit is {bound:g}×"
    return [Reading("broken" if head > max(base * bound, base + SLIGHT_BYTES) else "met", detail, head / base)]


def instruction_ratio(base: Sequence[Sighting], head: Sequence[Sighting], bound: float) -> list[Reading]:
    change, old, new = instruction_change(base, head, bound), fullest(base), fullest(head)
    if change is None or not (old and new):
        return [Reading("unapplied", "they were counted on neither side")]
    if old.identity == new.identity and not change.rose:
        return [SAME]
    if change.ratio is None or change.base is None or change.head is None or (change.lost and not change.rose):
        return [Reading("inconclusive", change.reason, fix="Count both sides alike, on the same inputs and core.")]
    counts = f"{change.figure} instructions ({change.base.total:,} → {change.head.total:,})"
    detail = f"{counts}; the limit is {bound - 1:+.2%}; {change.reason}"
    return [Reading("broken" if change.rose else "inconclusive" if change.suspect else "met", detail, change.ratio)]


def latency(measured: Sequence[Sighting], bound: float) -> list[Reading]:
    """Checks time in seconds, per machine. Load only adds time, so a busy one can meet the limit but not break it."""
    machines: dict[str, list[Samples]] = defaultdict(list)
    for each in measured:
        if each.cell.latency and not each.cell.latency.emulated:
            machines[each.machine.id] += [process for process in each.cell.latency.processes if process.total_s]
    readings = [_in_seconds(machine, processes, bound) for machine, processes in machines.items() if processes]
    return readings or [Reading("unapplied", "the cell has no time on a real processor")]


def _in_seconds(machine: str, processes: list[Samples], bound: float) -> Reading:
    quiet = [median(process.quiet_s) for process in processes if process.quiet_s]
    time = median(quiet or [median(process.total_s) for process in processes])
    detail = f"{time:.3g} s on machine {machine}; the limit is {bound:g} s"
    if time <= bound or quiet:
        return Reading("met" if time <= bound else "broken", detail, time)
    fix = "Run the cell again, without --reuse, while that machine is idle."
    return Reading("inconclusive", f"{detail}, but the machine was busy", time, fix)
