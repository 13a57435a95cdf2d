"""Arithmetic on rows of scores."""

from __future__ import annotations

import numpy as np


def log_softmax(scores: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        shifted = scores - scores.max(-1, keepdims=True)
        shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def top_indices(scores: np.ndarray, count: int) -> np.ndarray:
    """Of a flat array, best first. NaN counts as the highest, as in the frameworks."""
    count = min(count, len(scores))
    # The count-th best of a sample bounds the count-th best of all from below, which spares a full partition.
    sample = scores[:: max(1, len(scores) // (64 * count))]
    floor = np.partition(sample, -count)[-count]
    above = np.flatnonzero(~(scores < floor))
    values = np.nan_to_num(scores[above], nan=np.inf, posinf=np.inf, neginf=-np.inf)
    return above[np.argsort(-values, kind="stable")[:count]]


def draw(scores: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Sample without replacement from softmax(scores), by the Gumbel top-k trick."""
    return top_indices(scores + random.gumbel(size=len(scores)), count)
