"""Failing trials, grouped by cause: the same symptom, brought on by the same options."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..schema import Finding
from .crew import Result
from .shrinking import shrink
from .symptoms import Symptom, only_in_scores, symptoms_of, trigger_of
from .trials import Trial

WRONG_TOKENS = ("penalty-context", "constraint-violated", "mismatch", "sampling-mismatch")  # the most telling first


@dataclass(frozen=True, eq=False)
class Group:
    symptom: Symptom
    smallest: Result
    cases: int = 1
    shrunk: bool = True

    @property
    def finding(self) -> Finding:
        return symptoms_of(self.smallest)[self.symptom]

    @property
    def trigger(self) -> frozenset[str]:
        return frozenset() if self.symptom.names_its_cause else trigger_of(self.smallest.trial)

    @property
    def cause(self) -> object:
        """Groups that agree in this are one fault: the same options break one rule or another, or raise alike."""
        symptom = self.symptom
        needed = self.trigger - {"do_sample"} if symptom.kind == "sampling-mismatch" else self.trigger
        if needed and symptom.kind in WRONG_TOKENS:
            return symptom.target, needed
        if needed and symptom.kind == "crash":
            return symptom.target, needed, symptom.detail.partition(":")[0]
        return symptom, needed

    def explains(self, trial: Trial) -> bool:
        return self.trigger <= trigger_of(trial)


@dataclass
class Sorter:
    """For one symptom."""

    symptom: Symptom
    groups: list[Group] = field(default_factory=list)
    waiting: list[Result] = field(default_factory=list)

    def sort(self, attempt: Callable[[Trial], Result]) -> None:
        """Only a trial that no group explains is shrunk, so a common fault costs no more than a rare one."""
        self.waiting.sort(key=lambda result: (only_in_scores(result, self.symptom), result.trial.size))
        while self.waiting:
            result = self.waiting[0]
            if not any(group.explains(result.trial) for group in self.groups):
                result = shrink(result, self.symptom, attempt)
            self.groups, self.waiting = _with(self.groups, Group(self.symptom, result)), self.waiting[1:]

    def so_far(self) -> list[Group]:
        """With what there was no time to shrink."""
        groups = self.groups
        for result in sorted(self.waiting, key=lambda result: result.trial.size):
            groups = _with(groups, Group(self.symptom, result, shrunk=False))
        return groups


def by_cause(groups: list[Group]) -> list[list[Group]]:
    """The commonest fault first, and in each the group that tells most."""
    causes: dict[object, list[Group]] = {}
    for group in sorted(groups, key=_rank):
        causes.setdefault(group.cause, []).append(group)
    return sorted(causes.values(), key=lambda own: -sum(group.cases for group in own))


def _rank(group: Group) -> tuple[bool, int, int]:
    kind = group.symptom.kind
    return not group.shrunk, WRONG_TOKENS.index(kind) if kind in WRONG_TOKENS else 0, -group.cases


def _with(groups: list[Group], new: Group) -> list[Group]:
    if wider := next((group for group in groups if group.explains(new.smallest.trial)), None):
        return [replace(group, cases=group.cases + new.cases) if group is wider else group for group in groups]
    narrower = [group for group in groups if new.explains(group.smallest.trial)]
    cases = new.cases + sum(group.cases for group in narrower)
    return [*(group for group in groups if group not in narrower), replace(new, cases=cases)]
