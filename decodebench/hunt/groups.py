"""Failing trials, grouped by cause: the same symptom, brought on by the same options."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..schema import Finding
from .contradictions import contradiction
from .crew import Result
from .shrinking import fewer_options, shrink
from .symptoms import Symptom, only_in_scores, symptoms_of, trigger_of
from .trials import Trial

MOST_DOUBTS = 200  # trials of one symptom that are tried again without a known fault's options


@dataclass(frozen=True, eq=False)
class Group:
    symptom: Symptom
    smallest: Result
    cases: int = 1
    shrunk: bool = True

    @cached_property
    def finding(self) -> Finding:
        return symptoms_of(self.smallest)[self.symptom]

    @property
    def trigger(self) -> frozenset[str]:
        return frozenset() if self.symptom.names_its_cause else trigger_of(self.smallest.trial)

    def explains(self, trial: Trial) -> bool:
        return self.trigger <= trigger_of(trial)


@dataclass
class Sorter:
    """Sorts the failing trials of one symptom into groups, shrinking those that no group explains."""

    symptom: Symptom
    groups: list[Group] = field(default_factory=list)
    waiting: list[Result] = field(default_factory=list)
    doubts_left: int = MOST_DOUBTS

    def sort(self, attempt: Callable[[Trial], Result]) -> None:
        """Groups the waiting trials. Only unexplained ones are shrunk, so a common fault costs little extra."""
        self.waiting.sort(key=lambda result: (only_in_scores(result, self.symptom), result.trial.size))
        while self.waiting:
            result = self.waiting[0]
            if unexplained := self._unexplained(result, attempt):
                result = shrink(unexplained, self.symptom, attempt)
            self.groups, self.waiting = _with(self.groups, Group(self.symptom, result)), self.waiting[1:]

    def _unexplained(self, result: Result, attempt: Callable[[Trial], Result]) -> Result | None:
        """A failing result that no group explains, or None. A trial with a group's options is retried without them."""

        def is_open(trial: Trial) -> bool:
            return not any(group.explains(trial) for group in self.groups)

        if is_open(result.trial):
            return result
        others = (each for each in fewer_options(result.trial) if is_open(each) and not contradiction(each))
        if (without := next(others, None)) is None or self.doubts_left == 0:
            return None
        self.doubts_left -= 1
        return again if self.symptom in symptoms_of(again := attempt(without)) else None

    def so_far(self) -> list[Group]:
        """The groups so far, including trials that there was no time to shrink."""
        groups = self.groups
        for result in sorted(self.waiting, key=lambda result: result.trial.size):
            groups = _with(groups, Group(self.symptom, result, shrunk=False))
        return groups


def _with(groups: list[Group], new: Group) -> list[Group]:
    if wider := next((group for group in groups if group.explains(new.smallest.trial)), None):
        return [replace(group, cases=group.cases + new.cases) if group is wider else group for group in groups]
    return [*groups, new]  # one that needs more options stays, since it may be another fault
