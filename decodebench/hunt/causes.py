"""Merges groups of failing trials into faults, since one cause can break different rules in different trials."""

from ..judge.base import finding_kinds
from .groups import Group

BROKEN_RULES = ("penalty-context", "constraint-violated")  # the more informative first
DIFFERENCES = ("mismatch", "sampling-mismatch")  # they say that something is wrong, and not what
SEARCHES = {"num_beams", "do_sample"}  # these options change how one fault shows


def by_cause(groups: list[Group]) -> list[list[Group]]:
    """The groups of each fault, most informative first. The commonest fault comes first."""
    causes: list[list[Group]] = []
    for group in sorted(groups, key=_rank):
        if cause := next((own for own in causes if _accounts_for(own[0], group)), None):
            cause.append(group)
        else:
            causes.append([group])
    return sorted(causes, key=lambda own: -sum(group.cases for group in own))


def _rank(group: Group) -> tuple[bool, int, int, int]:
    order = (*BROKEN_RULES, *DIFFERENCES)
    place = order.index(group.symptom.kind) if group.symptom.kind in order else -1
    return not group.shrunk, place, len(group.trigger), -group.cases


def _accounts_for(known: Group, other: Group) -> bool:
    ours, theirs = known.symptom, other.symptom
    if ours.target != theirs.target:
        return False
    if ours.names_its_cause:  # extra draws are not traced, so a restart within them cannot be seen
        same_model = known.smallest.trial.ground is other.smallest.trial.ground
        return same_model and bool(other.smallest.trial.draws) and theirs.kind in BROKEN_RULES
    if ours == theirs:
        return known.trigger <= other.trigger
    if not known.trigger:
        return False
    if ours.kind == theirs.kind == "crash":
        return known.trigger == other.trigger and ours.detail.partition(":")[0] == theirs.detail.partition(":")[0]
    if theirs.kind in BROKEN_RULES:
        return ours.kind in BROKEN_RULES and known.trigger == other.trigger
    sways = theirs.kind == "mismatch" and finding_kinds()[known.finding.kind].sways_beams
    changes_tokens = sways or ours.kind in (*BROKEN_RULES, *DIFFERENCES)
    needs_no_more = known.trigger <= other.trigger <= known.trigger | SEARCHES
    return theirs.kind in DIFFERENCES and changes_tokens and needs_no_more
