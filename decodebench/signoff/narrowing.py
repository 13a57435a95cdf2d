"""What the base was required to decode, and the suite no longer holds."""

from collections.abc import Collection

from ..compare.sides import Place
from ..support.text import counted
from .baseline import Baseline
from .candidate import ReleaseCandidate
from .report import Reason


def dropped(baseline: Baseline, head: ReleaseCandidate, signed: Collection[Place]) -> list[Reason]:
    """`signed` holds the cells that the base's sign-off required, if it had one."""
    base, terms = baseline.candidate, head.terms
    listed = [
        place
        for place in base.places
        if any(each.measured and place[1] in each.run.suite.targets for each in base.at(place))
    ]
    targets = {*terms.targets, *terms.optional_targets}
    gone = [
        (workload, target)
        for workload, target in signed or listed
        if (workload not in terms.workloads or target not in targets)
        and (workload, target) not in baseline.former.values()
    ]
    reasons = [_reason("measured for the base, and no longer in the suite", gone)] if gone else []
    shrunk: dict[str, list[Place]] = {}
    for place in terms.required:
        before, after = base.items.get(baseline.former.get(place, place)[0], {}), head.items.get(place[0], {})
        if after and len(after) < len(before):
            text = f"the workload has {counted(len(after), 'item')}, where the base's had {len(before)}"
            shrunk.setdefault(text, []).append(place)
    return reasons + [_reason(text, places) for text, places in shrunk.items()]


def _reason(text: str, places: list[Place]) -> Reason:
    fix = "Restore what was taken out, and measure again."
    return Reason(effect="incomplete", text=text, places=places, fix=fix, allowance="narrower-suite")
