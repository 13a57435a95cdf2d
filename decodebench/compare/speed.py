"""What is known of the head's speed against the base's. Only equal identities or paired timing give a verdict."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from ..schema import Remeasurement, Run
from ..support.text import counted
from . import statistics
from .results import LatencyChange
from .sides import Sighting, fullest

_WORST_FIRST = ("slower", "inconclusive", "same", "faster")


def latency_change(base: Sequence[Sighting], head: Sequence[Sighting], timings: Sequence[Run]) -> LatencyChange | None:
    """The latency change, using paired times in `timings`. None unless both sides were measured and one timed."""
    old, new = fullest(base), fullest(head)
    if not (old and new and (old.cell.latency or new.cell.latency)):
        return None
    if reason := _obstacle(old, new):
        return LatencyChange(reason=reason)
    if old.identity == new.identity:
        return LatencyChange(verdict="same", reason="the same code, packages and files ran", basis="identity", ratio=1)
    by_machine = list(attempts_at(old, new, timings).values())
    timed = [_remeasured(attempts) for attempts in by_machine if any(each.pairs for each in attempts)]
    change = min(timed, key=lambda each: _WORST_FIRST.index(each.verdict)) if timed else _stored(old, new)
    every = [attempt for attempts in by_machine for attempt in attempts]
    wrong = [attempt for attempt in every if attempt.wrong_output]
    problem = (wrong or every)[-1].problem if every else None
    details = {
        "reason": f"{change.reason}; {problem}" if problem and (wrong or change.unsettled) else change.reason,
        "problem": problem,
        "wrong_output": bool(wrong),
        "other_weights": any(attempt.other_weights for attempt in every),
        "pairs": [pairs for each in timed for pairs in each.pairs],
    }
    return change.model_copy(update=details)


def attempts_at(base: Sighting, head: Sighting, runs: Sequence[Run]) -> dict[str, list[Remeasurement]]:
    """The stored attempts at paired timing of these two cells, by machine and oldest first."""
    found = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.created, run.id)):
        for each in run.remeasurements:
            is_theirs = (each.base, each.head) == (base.identity, head.identity)
            if is_theirs and (each.workload, each.target) == head.place and each.inputs in (None, inputs_of(head)):
                found[run.machine.id].append(each)
    return dict(found)


def inputs_of(side: Sighting) -> str:
    return side.cell.inputs_digest or ""


def _obstacle(base: Sighting, head: Sighting) -> str | None:
    """Why no amount of timing would give a verdict."""
    old, new = base.cell.latency, head.cell.latency
    if (old and old.emulated) or (new and new.emulated):
        return "emulated times say nothing of a device's speed"
    if base.cell.status == "fail" and not (old and new and old.tokens == new.tokens):
        return "the base failed, and did not decode as many tokens"
    return None


def _remeasured(attempts: Sequence[Remeasurement]) -> LatencyChange:
    """The verdict from all attempts' pairs pooled, so that retrying gives no fresh chance of a verdict."""
    pairs = [pair for attempt in attempts for pair in attempt.pairs]
    cells, margins = max(attempt.cells for attempt in attempts if attempt.pairs), attempts[-1].margins
    estimate = statistics.paired(pairs, cells, margins)
    peaks, loads = [pair.memory for pair in pairs if pair.memory], [pair.load_s for pair in pairs if pair.load_s]
    return LatencyChange(
        verdict=estimate.verdict(margins),
        reason=f"{counted(len(pairs), 'pair')} of processes, interleaved",
        basis="remeasured",
        ratio=estimate.ratio,
        interval=estimate.interval,
        base_s=median(median(pair.base_s) for pair in pairs),
        head_s=median(median(pair.head_s) for pair in pairs),
        processes=(len(pairs), len(pairs)),
        memory=(round(median(base for base, _ in peaks)), round(median(head for _, head in peaks))) if peaks else None,
        load_s=(median(base for base, _ in loads), median(head for _, head in loads)) if loads else None,
        remeasurable=True,
        pairs=[pairs],
    )


def _stored(base: Sighting, head: Sighting) -> LatencyChange:
    """The ratio of stored times, if work and machine match. It is no verdict, since the load may have differed."""
    old, new = base.cell.latency, head.cell.latency
    if not (old and new and old.median_s) or (inputs_of(base), old.items) != (inputs_of(head), new.items):
        return LatencyChange(reason="the sides were not timed on the same inputs and options", remeasurable=True)
    if base.machine.id != head.machine.id or base.cell.settings.get("launch") != head.cell.settings.get("launch"):
        return LatencyChange(reason="the sides were timed on different machines", remeasurable=True)
    return LatencyChange(
        reason="timed at different moments, which gives no verdict",
        basis="stored",
        ratio=new.median_s / old.median_s,
        base_s=old.median_s,
        head_s=new.median_s,
        processes=(len(old.processes), len(new.processes)),
        remeasurable=True,
    )
