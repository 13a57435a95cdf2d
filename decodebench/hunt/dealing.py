"""Chooses which drawn trials to run. Hypothesis draws many similar ones, so the rarest sets of options win."""

from collections import Counter
from collections.abc import Callable, Collection
from itertools import combinations

from .contradictions import contradiction
from .strategies import draw_trials
from .trials import SETTINGS, Ground, Trial

RIVALS = 3  # candidates drawn for each trial that is chosen
WEIGHTS = {1: 16, 2: 1, 3: 1 / 4}  # by the size of an option set; a trial has more of the larger sets
FEWEST_DRAWN = 150  # Hypothesis draws its simplest examples first


class Dealer:
    def __init__(self, ground: Ground, seed: int) -> None:
        self._ground, self._seed = ground, seed
        self._seen: set[str] = set()
        self._tried = Counter[tuple[str, ...]]()

    def deal(self, count: int, without: Collection[str], is_taken: Callable[[Trial], bool] = bool) -> list[Trial]:
        """`count` new trials (fewer if none are left) that pass `is_taken`, are consistent and avoid `without`."""
        dealt: list[Trial] = []
        while len(dealt) < count and (drawn := self._draw(RIVALS * (count - len(dealt)), without)):
            seats = max(RIVALS, len(drawn) // (count - len(dealt)))
            for first in range(0, len(drawn), seats)[: count - len(dealt)]:  # neighbours are the most alike
                rivals = sorted(drawn[first : first + seats], key=self._novelty, reverse=True)
                if trial := next((each for each in rivals if not contradiction(each) and is_taken(each)), None):
                    dealt.append(trial)
                    self._tried.update(_sets_of(trial))
        return sorted(dealt, key=lambda each: str(each.options.get(SETTINGS)))  # a change of settings restarts a worker

    def _draw(self, count: int, without: Collection[str]) -> list[Trial]:
        drawn = draw_trials(self._ground, max(count, FEWEST_DRAWN), hash((self._seed, len(self._seen))), without)
        new = {key: trial for trial in drawn if (key := trial.key) not in self._seen}
        self._seen.update(new)
        return list(new.values())

    def _novelty(self, trial: Trial) -> float:
        return sum(WEIGHTS[len(each)] / (1 + self._tried[each]) ** 2 for each in _sets_of(trial))


def _sets_of(trial: Trial) -> list[tuple[str, ...]]:
    names = sorted(trial.traits - {"seed", "max_new_tokens"})
    return [each for size in WEIGHTS for each in combinations(names, size)]
