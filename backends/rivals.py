"""How much likelier a drawn sequence is under samplers that are wrong in some way than under the right one.

Each rival reweighs the right distribution at every step. For a sound sampler each such ratio has a mean of 1, whatever
the model and the options, which is what lets the host test them with an exact rate of false alarms.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from .decoder.options import Options
from .decoder.scores import log_softmax

TEMPERATURES = (0.1, 0.25, 0.5, 0.7, 0.83, 0.9, 0.95, 1.05, 1.1, 1.2, 1.4, 2.0, 4.0, 100.0)  # times the right one
POWERS = 1 / np.array(TEMPERATURES, np.float32) - 1
ON_SOME_STEPS = (0.1, 2.0)  # of those, for a rival that is wrong at the first step alone, or on the late ones
LATE = 0.75  # of max_new_tokens
ALL_BUT_GONE = 0.02  # the weight of a token that a rival cuts, so that one exception does not acquit it


class Rivals:
    def __init__(self, options: Options, prompt: list[int]) -> None:
        self._eos, self._context = options.eos_token_id, set(prompt)
        self._step, self._first_late_step = 0, LATE * options.max_new_tokens
        self._last_stretch = (0.0, 1.0)  # of the unit interval, that the last token took up in the order of ids
        self._ratios: dict[str, dict[float, float]] = defaultdict(lambda: defaultdict(float))
        self._information = 0.0
        self._log_probability = 0.0

    def add(self, allowed: np.ndarray, scores: np.ndarray, token: int) -> None:
        """One step: the ids that the options allow, in rising order, their scores, and the token that was drawn."""
        if token in allowed:  # a token outside the cut is judged by its regret
            self._weigh(allowed, log_softmax(scores.astype(np.float64)), int(np.searchsorted(allowed, token)))
        self._context.add(token)
        self._step += 1

    def summary(self) -> dict[str, Any]:
        return {
            "information": round(self._information, 4),
            "log_probability": round(self._log_probability, 4),
            "rivals": {way: {size: round(log, 4) for size, log in own.items()} for way, own in self._ratios.items()},
        }

    def _weigh(self, ids: np.ndarray, log_chances: np.ndarray, drawn: int) -> None:
        chances = np.exp(log_chances)
        ends = chances.cumsum()
        # Clipped, so that no weight overflows. Any positive weights make a fair rival.
        weights = np.exp(np.outer(POWERS, (log_chances - log_chances.max()).astype(np.float32)).clip(-50, 50))
        ratios = np.log(weights[:, drawn] / (weights @ chances.astype(np.float32)))
        for size, ratio in zip(TEMPERATURES, ratios.tolist(), strict=True):
            self._ratios["temperature"][size] += ratio
            if size in ON_SOME_STEPS:
                self._ratios["first-step"][size] += ratio if self._step == 0 else 0.0
                self._ratios["late-steps"][size] += ratio if self._step >= self._first_late_step else 0.0
        for way, members, factors in self._groups(ids, chances, ends):
            share = float(chances @ members)
            for size, factor in factors.items():
                self._ratios[way][size] += math.log((factor if members[drawn] else 1) / (1 + (factor - 1) * share))
        self._information += float(chances @ (log_chances - chances @ log_chances) ** 2)
        self._log_probability += float(log_chances[drawn])
        self._last_stretch = (ends[drawn] - chances[drawn], ends[drawn])

    def _groups(
        self, ids: np.ndarray, chances: np.ndarray, ends: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray, dict[float, float]]]:
        """Sets of tokens, each with the factors by which rivals of several sizes multiply their chances."""
        falling = np.sort(chances)[::-1]
        reached = falling.cumsum()
        for top_p in (0.5, 0.8, 0.9, 0.97):
            yield "top-p", chances < falling[reached.searchsorted(top_p)], {top_p: ALL_BUT_GONE}
        for top_k in (10, 50):
            yield "top-k", chances < falling[:top_k][-1], {top_k: ALL_BUT_GONE}
        low, high = self._last_stretch
        yield "last-allowed", chances == falling[-1], _by(ALL_BUT_GONE, 0.3, 3.0)
        yield "repeats", np.isin(ids, list(self._context)), _by(0.1, 0.5, 2.0, 8.0)
        yield "eos", np.isin(ids, self._eos), _by(0.05, 4.0)
        yield "low-ids", ends - chances / 2 < 0.5, _by(0.5, 2.0)
        yield "lowest-ids", ends < 0.1, _by(ALL_BUT_GONE)
        yield "highest-ids", ends - chances > 0.9, _by(ALL_BUT_GONE)
        yield "same-number", (ends > low) & (ends - chances < high), _by(3.0, 30.0)


def _by(*factors: float) -> dict[float, float]:
    return {factor: factor for factor in factors}
