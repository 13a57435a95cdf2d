"""The rival that samples where greedy decoding was asked for. It makes no choice that could be disputed."""

from collections.abc import Sequence

import numpy as np

from .choices import Choices
from .table import Rival

TEMPERATURES = np.arange(0.25, 1.55, 0.05)  # below these, rounding looks the same
FEWEST_PASSED_OVER = 5  # distinct best tokens; a rule against one or two is no sampler
MOST_DEVIATIONS = 3  # of the count of tokens that are not the best
LEAST_LOG_CHANCE = -12.0  # of any one token


def as_sampled(outputs: Sequence[Choices]) -> Rival | None:
    """The temperature that fits best, if draws at it would stray as often and as far as these tokens do."""
    if not outputs:
        return None
    scores = np.concatenate([each.scores for each in outputs])
    regrets = np.concatenate([each.regrets for each in outputs])
    usable = np.isfinite(scores.max(1))
    behind, regrets = scores[usable] - scores[usable].max(1, keepdims=True), regrets[usable]
    totals = np.log(np.exp(behind / TEMPERATURES[:, None, None]).sum(-1))
    at = int((-regrets / TEMPERATURES[:, None] - totals).sum(1).argmax())
    of_the_best, strays = np.exp(-totals[at]), regrets > 0
    # A fault of the cache or the positions spares the early steps.
    early = np.concatenate([np.arange(len(each.tokens)) < len(each.tokens) / 4 for each in outputs])[usable]
    as_often = all(_as_expected(strays[steps], 1 - of_the_best[steps]) for steps in (early, ~early))
    as_far = (-regrets / TEMPERATURES[at] - totals[at]).min(initial=0) >= LEAST_LOG_CHANCE
    passed_over = set(np.concatenate([each.best for each in outputs])[usable][strays])
    fits = at > 0 and len(passed_over) >= FEWEST_PASSED_OVER and as_often and as_far
    return Rival("sampled", round(float(TEMPERATURES[at]), 1)) if fits else None


def _as_expected(happened: np.ndarray, chances: np.ndarray) -> bool:
    return bool(abs(happened.sum() - chances.sum()) <= MOST_DEVIATIONS * np.sqrt(chances @ (1 - chances)))
