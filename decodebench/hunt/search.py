"""The search, one model after another: known faults' cases, then rounds of drawn trials. What fails is shrunk."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from operator import methodcaller

from hypothesis.configuration import set_hypothesis_home_dir

from ..errors import CannotMeasure, UsageError
from ..plan import Plan
from ..schema.hunts import HuntedFault
from ..support import progress
from ..support.scratch import scratch_folder
from ..support.text import counted
from .catches import catch_of, catches_of, with_others
from .causes import by_cause
from .crew import Crew, Hand, Result, crew_size
from .dealing import Dealer
from .folders import Catch
from .grounds import shares_of, with_likely_tokens
from .groups import Group, Sorter
from .known import known_trials
from .refusals import refused_options
from .strategies import option_names
from .symptoms import Symptom, symptoms_of
from .tally import Tally
from .trials import Ground, Trial

FIRST_ROUND, ROUND = 50, 250  # a short one first, so that a common fault is soon shrunk


class Search:
    """The state of a hunt. It keeps what was found so far, however `run` ends."""

    def __init__(self, plan: Plan, seed: int, known: Sequence[HuntedFault] = ()) -> None:
        self._plan, self._seed, self._known = plan, seed, known
        self.tally = Tally()
        self.notes: list[str] = []
        self._sorters: dict[Symptom, Sorter] = {}
        self._described: dict[tuple[Symptom, str], Catch] = {}

    def catches(self) -> list[Catch]:
        """The faults found so far, the commonest first."""
        found = []
        for first, *others in by_cause(self._groups()):
            catch = self._described.get((first.symptom, first.smallest.trial.key)) or catch_of(first)
            found.append(with_others(catch, first, others))
        return found

    def run(self, grounds: list[Ground], cases: int) -> None:
        with scratch_folder() as scratch, progress.bar("Hunting", cases) as advance:
            set_hypothesis_home_dir(scratch)  # or it leaves a folder in the user's project
            try:
                for ground, end in zip(grounds, shares_of(grounds, cases), strict=True):
                    if end > self.tally.cases or known_trials(ground, self._known):
                        with Crew(self._plan, scratch, crew_size(ground)) as crew:
                            ground = self._surveyed(ground, crew)
                            self._retry(ground, crew)
                            self._hunt_on(ground, crew, end, advance)
                            self._describe(ground, crew)
            finally:
                set_hypothesis_home_dir(None)

    def _groups(self) -> list[Group]:
        return [group for _, sorter in sorted(self._sorters.items()) for group in sorter.so_far()]

    def _surveyed(self, ground: Ground, crew: Crew) -> Ground:
        """Runs plain decodes, to drop the targets that skip this model and to learn which tokens it favours."""
        plain = list(crew.each(partial(_attempt, trial) for trial in ground.plain_trials()))
        for cell in (result.cell for result in plain[0]):
            if cell.status == "error":
                raise CannotMeasure(f"{ground.name} on {cell.target}: {cell.reason}")
            if cell.status == "skipped":
                self.notes.append(f"{ground.name} was not hunted on {cell.target}: {cell.reason}")
                ground = replace(ground, targets=[name for name in ground.targets if name != cell.target])
        return with_likely_tokens(ground, (result.cell for results in plain for result in results))

    def _retry(self, ground: Ground, crew: Crew) -> None:
        """Reruns the cases of known faults, so that one that remains is found again whatever the seed."""
        jobs = []
        for trial, target in known_trials(ground, self._known):
            try:
                trial.case()
                jobs.append(methodcaller("attempt", trial, target))
            except UsageError as error:
                self.notes.append(f"a known fault of {target} no longer fits {ground.name}: {error}")
        for result in crew.each(jobs):
            self._collect(result)
            self.tally.add_retried(result)
        self._sort(crew)

    def _hunt_on(self, ground: Ground, crew: Crew, end: int, advance: Callable[[], None]) -> None:
        self.tally.offered |= option_names(ground)
        if not ground.targets:
            return
        dealer = Dealer(ground, self._seed)
        (refused,) = crew.each([lambda hand: refused_options(ground, hand.is_accepted)])
        for size in chain([FIRST_ROUND], repeat(ROUND)):
            trials = dealer.deal(
                min(size, end - self.tally.cases), self.tally.hopeless | refused, crew.any_hand.is_taken
            )
            if not trials:
                return
            for results in crew.each(partial(_attempt, trial) for trial in trials):
                for result in results:
                    self._collect(result)
                self.tally.add(results)
                advance()
            self._sort(crew)
            if not progress.console.is_terminal:
                progress.notice(
                    f"{counted(self.tally.cases, 'case')}: {counted(len(by_cause(self._groups())), 'fault')}"
                )

    def _collect(self, result: Result) -> None:
        for symptom in symptoms_of(result):
            self._sorters.setdefault(symptom, Sorter(symptom)).waiting.append(result)

    def _sort(self, crew: Crew) -> None:
        list(crew.each(partial(_sort, sorter) for sorter in self._sorters.values() if sorter.waiting))

    def _describe(self, ground: Ground, crew: Crew) -> None:
        own = [group for group in self._groups() if group.smallest.trial.ground is ground]
        by_target = ([group for group in own if group.symptom.target == name] for name in ground.targets)
        batches = [groups for groups in by_target if groups]
        jobs = (partial(catches_of, groups, self._plan) for groups in batches)
        for groups, catches in zip(batches, crew.each(jobs), strict=True):
            for group, catch in zip(groups, catches, strict=True):
                self._described[group.symptom, catch.trial.key] = catch


def _attempt(trial: Trial, hand: Hand) -> list[Result]:
    return [hand.attempt(trial, target) for target in trial.ground.targets]


def _sort(sorter: Sorter, hand: Hand) -> None:
    sorter.sort(lambda trial: hand.attempt(trial, sorter.symptom.target))
