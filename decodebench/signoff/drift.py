"""What small changes of speed, memory and size add up to over the releases."""

from ..schema.releases import Drift
from .report import LimitCheck
from .selection import Base

NOUNS = {
    "max_latency_ratio": "time",
    "max_memory_ratio": "memory",
    "max_instruction_ratio": "instructions",
    "max_size_ratio": "size",
}


def drift_of(checks: list[LimitCheck], base: Base) -> list[Drift]:
    """Each figure's cumulative ratio: the base's drift times this release's ratio. It resets at each new low."""
    drift = {(each.workload, each.target, each.limit): each for each in (base.record.drift if base.record else ())}
    ratios = {(each.workload, each.target, each.measure): each.figure for each in checks if each.measure in NOUNS}
    for (workload, target, limit), ratio in ratios.items():
        afresh = Drift(workload=workload, target=target, limit=limit, ratio=1, since=base.name, releases=0)
        before = drift.get((workload, target, limit), afresh)
        changes = {"ratio": before.ratio * (ratio or 1), "releases": before.releases + 1}
        drift[workload, target, limit] = before.model_copy(update=changes)
    return [each for each in drift.values() if each.ratio > 1]


def remarks_on(drift: list[Drift], checks: list[LimitCheck]) -> list[str]:
    """A remark for each drift over several releases that exceeds the limit for a single release."""
    bounds = {(each.workload, each.target, str(each.measure)): each.limit for each in checks}
    return [
        f"It adds up: {each.workload} on {each.target} has {each.ratio:.2f}× the {NOUNS[each.limit]} "
        f"that it had in {each.since}, {each.releases} releases ago"
        for each in drift
        if each.releases > 1 and each.ratio > bounds.get((each.workload, each.target, each.limit), each.ratio)
    ]
