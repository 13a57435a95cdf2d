"""Whisper's confidence in a window, which is compared with its thresholds."""

from __future__ import annotations

import numpy as np

from .options import Options
from .scores import log_sum


def scale_of(options: Options) -> float:
    """The factor that undoes the temperature: log-probabilities are at 1, over the tokens the processors left."""
    return options.temperature if options.do_sample else 1.0


def no_speech(logits: np.ndarray, options: Options) -> float:
    """The probability of the no-speech token, from the logits that follow the start token."""
    assert options.no_speech_token is not None
    return float(np.exp(logits[options.no_speech_token] - log_sum(logits)))


class Confidence:
    """Stores the normalisers that turn the scores along any path of one item's search into log-probabilities."""

    def __init__(self, options: Options) -> None:
        self._scale = scale_of(options)
        self._normalisers: dict[tuple[int, ...], float] = {}

    def note(self, paths: list[list[int]], scores: np.ndarray) -> None:
        for path, row in zip(paths, scores, strict=True):
            self._normalisers.setdefault(tuple(path), log_sum(row * np.float32(self._scale)))

    def mean(self, tokens: list[int], total: float) -> float:
        """`total` is the sum of the tokens' scores."""
        normalisers = sum(self._normalisers[tuple(tokens[:step])] for step in range(len(tokens)))
        return (total * self._scale - normalisers) / len(tokens)
