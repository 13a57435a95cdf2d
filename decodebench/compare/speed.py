"""Chooses the times that two sides can be compared on, and says what they show."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from ..schema import Remeasurement, Run
from ..support.text import counted
from . import statistics
from .results import LatencyChange
from .sides import Sighting
from .times import all_times, distinct, quiet_times, without_copies_of

_WORST_FIRST = ("slower", "same", "faster", "inconclusive")
_SHORTEST_S = 1e-9  # a coarse clock can give zero


def timed_sightings(base: Sequence[Sighting], head: Sequence[Sighting]) -> tuple[Sighting, Sighting] | None:
    """The latest timed run of each side, preferring two that can be compared, from one machine, and not busy."""
    choices = [(old, new) for new in head for old in base if old.cell.latency and new.cell.latency]

    def drawbacks(pair: tuple[Sighting, Sighting]) -> tuple[bool, bool, int, bool]:
        busy = any(each.cell.latency and each.cell.latency.busy for each in pair)
        return obstacle(*pair) is not None, not _same_machine(*pair), -len(pair[1].cell.items), busy

    return min(reversed(choices), key=drawbacks, default=None)


def obstacle(base: Sighting, head: Sighting) -> str | None:
    """Why no amount of timing would give a verdict."""
    old, new = base.cell.latency, head.cell.latency
    if old is None or new is None:
        return "a side was not timed"
    if old.emulated or new.emulated:
        return "emulated times say nothing of a device's speed"
    if (base.cell.inputs_digest, old.items) != (head.cell.inputs_digest, new.items):
        return "the sides timed different inputs or options"
    if old.tokens != new.tokens and "fail" in (base.cell.status, head.cell.status):
        return "a side failed, and decoded another number of tokens"
    return None


def remeasurements(base: Sighting, head: Sighting, runs: Sequence[Run]) -> dict[str, list[Remeasurement]]:
    """By machine, oldest first."""
    found = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.created, run.id)):
        for each in run.remeasurements:
            same_cell = (each.workload, each.target) == (head.cell.workload, head.cell.target)
            if same_cell and (each.base, each.head) == (base.fingerprint, head.fingerprint):
                found[run.machine.id].append(each)
    return dict(found)


def latency_change(
    base: Sequence[Sighting], head: Sequence[Sighting], evidence: Sequence[Run], cells: int
) -> LatencyChange | None:
    """`evidence` holds the runs that may have remeasurements, and `cells` is how many are compared at once."""
    chosen = timed_sightings(base, head)
    if chosen is None:
        return None
    if reason := obstacle(*chosen):
        return LatencyChange(reason=reason, discounted_ratio=_rough_ratio(*chosen))
    attempts = list(remeasurements(*chosen, evidence).values())
    changes = [remeasured(each) for each in attempts if any(attempt.pairs for attempt in each)]
    stored = _stored(_alike(base, chosen[0]), _alike(head, chosen[1]), cells)
    if wrong := [attempt for each in attempts for attempt in each if attempt.wrong_output]:
        return stored.model_copy(update={"reason": f"{stored.reason}; {wrong[-1].problem}", "wrong_output": True})
    if not changes:
        problem = attempts[-1][-1].problem if attempts else None
        return stored.model_copy(update={"reason": f"{stored.reason}; {problem}"}) if problem else stored
    change = min(changes, key=lambda each: _WORST_FIRST.index(each.verdict))
    # Only a verdict overrules the stored runs: an attempt that was cut short must not clear a slowdown.
    if (change.verdict, stored.verdict) == ("inconclusive", "slower"):
        return stored
    if change.interval is None:
        ratios = (each.discounted_ratio or 0 for each in (change, stored))
        return change.model_copy(update={"discounted_ratio": max(ratios)})
    return change


def remeasured(attempts: Sequence[Remeasurement]) -> LatencyChange:
    """A later attempt carries on from the earlier ones, so trying again buys no fresh chance of a verdict."""
    pairs = [pair for attempt in attempts for pair in attempt.pairs]
    cells = max(attempt.cells for attempt in attempts if attempt.pairs)
    estimate = statistics.paired(pairs, cells, attempts[-1].margins)
    problem = attempts[-1].problem if estimate.verdict == "inconclusive" else None
    reason = f"{counted(len(pairs), 'pair')} of processes, timed in turn"
    return LatencyChange(
        verdict=estimate.verdict,
        reason=f"{reason}; {problem}" if problem else reason,
        basis="remeasured",
        ratio=estimate.ratio,
        interval=estimate.interval,
        base_s=median(median(pair.base_s) for pair in pairs),
        head_s=median(median(pair.head_s) for pair in pairs),
        discounted_ratio=estimate.ratio if estimate.interval else estimate.ratio / statistics.DRIFT,
        processes=(len(pairs), len(pairs)),
        remeasurable=True,
    )


def _stored(base: Sequence[Sighting], head: Sequence[Sighting], cells: int) -> LatencyChange:
    if not _same_machine(base[0], head[0]):
        reason = "the sides were timed on unlike machines"
        return LatencyChange(reason=reason, remeasurable=True, discounted_ratio=_rough_ratio(base[0], head[0]))
    head = without_copies_of(base, head)
    base = without_copies_of(head, base)
    if not (base and head):
        reason = "one side reused the other's times, so there is only one measurement; time it with `run --fresh`"
        return LatencyChange(reason=reason, remeasurable=True)
    old, new = distinct(base), distinct(head)
    busy = [name for name, side in (("the base", old), ("the head", new)) if not quiet_times(side)]
    base_s, head_s = quiet_times(old) or all_times(old), quiet_times(new) or all_times(new)
    if min(base_s + head_s) <= 0:
        return LatencyChange(reason="a side's time is zero", remeasurable=True)
    estimate = statistics.unpaired(base_s, head_s, cells)
    if busy:
        estimate = statistics.Estimate(estimate.ratio)
        reason = f"the machine was busy whenever {' or '.join(busy)} was timed; time it again on an idle one"
    elif estimate.interval is None:
        reason = "one process cannot show how much times vary"
    elif estimate.verdict == "inconclusive":
        reason = "timed at different moments, and within what noise and drift can do"
    else:
        reason = "timed at different moments, but beyond what noise and drift can do"
    return LatencyChange(
        verdict=estimate.verdict,
        reason=reason,
        basis="stored",
        ratio=estimate.ratio,
        interval=estimate.interval,
        base_s=median(base_s),
        head_s=median(head_s),
        # Noise only adds time, so a slowdown that is real shows in the fastest samples too.
        discounted_ratio=min(estimate.ratio, _beyond_a_wait(_fastest(base), _fastest(head))) / statistics.DRIFT,
        processes=(len(base_s), len(head_s)),
        remeasurable=True,
    )


def _rough_ratio(base: Sighting, head: Sighting) -> float | None:
    """Of the time a token, where the machines or the inputs differ. That earns a second allowance for drift."""
    old, new = base.cell.latency, head.cell.latency
    if not (old and new) or old.emulated or new.emulated:
        return None
    expected_s = _fastest([base]) * max(1, new.tokens) / max(1, old.tokens)
    return _beyond_a_wait(expected_s, _fastest([head])) / statistics.DRIFT**2


def _beyond_a_wait(base_s: float, head_s: float) -> float:
    """Their ratio, unless waiting for a busy scheduler explains it: that can triple a decode of milliseconds."""
    return 1.0 if 0 < head_s - base_s <= statistics.SHORTEST_STRETCH_S else head_s / base_s


def _fastest(side: Sequence[Sighting]) -> float:
    latencies = distinct(side)
    samples = [sample for latency in latencies for process in latency.processes for sample in process.total_s]
    return max(min(samples or all_times(latencies)), _SHORTEST_S)


def _alike(side: Sequence[Sighting], chosen: Sighting) -> list[Sighting]:
    return [
        each
        for each in side
        if each is chosen
        or (each.fingerprint == chosen.fingerprint and _same_machine(each, chosen) and not obstacle(each, chosen))
    ]


def _same_machine(one: Sighting, other: Sighting) -> bool:
    """A run records its host, so a board is known only by the command that reaches it."""
    boards = [each.cell.settings.get("launch") for each in (one, other)]
    return one.machine.id == other.machine.id and boards[0] == boards[1]
