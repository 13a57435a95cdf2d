"""Arithmetic on rows of scores."""

from __future__ import annotations

import numpy as np


def normalise(scores: np.ndarray) -> None:
    """Log-softmax in place. It goes a row at a time, since one row fits the CPU cache."""
    scratch = np.empty(scores.shape[-1], scores.dtype)
    with np.errstate(invalid="ignore"):
        for row in np.atleast_2d(scores):
            row -= row.max()
            row -= np.log(np.exp(row, out=scratch).sum())


def log_softmax(scores: np.ndarray) -> np.ndarray:
    normalise(copy := scores.copy())
    return copy


def log_sum(row: np.ndarray) -> float:
    """The logarithm of the sum of exp(row)."""
    highest = row.max()
    return float(highest + np.log(np.exp(row - highest).sum()) if np.isfinite(highest) else highest)


def top_indices(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of a flat array's `count` best scores, best first. NaN ranks highest, as in the frameworks."""
    count = min(count, len(scores))
    # The count-th best of a sample bounds the count-th best of all from below, which spares a full partition.
    sample = scores[:: max(1, len(scores) // (64 * count))]
    floor = np.partition(sample, -count)[-count]
    above = np.flatnonzero(~(scores < floor))
    values = np.fmin(scores[above], np.inf)  # turns NaN into inf
    return above[np.argsort(-values, kind="stable")[:count]]


def draw(scores: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Sample without replacement from softmax(scores), by the Gumbel top-k trick."""
    return top_indices(scores + random.gumbel(size=len(scores)), count)
