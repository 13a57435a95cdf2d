"""How noisy a greedy decode is, from its tokens alone: rounding flips narrow choices, and leaves wide ones."""

from collections.abc import Iterable

import numpy as np

from ..schema import Row, Tolerance, Trace
from ..schema.paths import replayed_part
from .drift import reference_rows
from .evidence import Evidence

SCALES = np.geomspace(0.001, 10, 161)  # in logits
# Shares of choices that may flip for another cause, so that a fault does not count as noise.
STRAYS = (0.005, 0.02, 0.05, 0.1, 0.2)
STILL_FITS = 3  # below the best log-likelihood
MOST_TIMES_NOISE = 10  # a sound target's worst regret is under 4 times its noise
NEVER_AN_OUTLIER = 1 / 4  # of the tolerance for one token


def own_worst_regret(noise: float, tolerance: Tolerance) -> float:
    return min(
        tolerance.worst_regret, max(round(MOST_TIMES_NOISE * noise, 2), NEVER_AN_OUTLIER * tolerance.worst_regret)
    )


def leads(evidence: Evidence, trace: Trace) -> list[float]:
    if not trace.sequences:
        return []
    rows, tokens = reference_rows(evidence, trace.prefix), replayed_part(trace.sequences[0], evidence.options)
    return leads_in((rows.get(tuple(tokens[:step])) for step in range(len(tokens))), tokens)


def leads_in(rows: Iterable[Row | None], tokens: list[int]) -> list[float]:
    """By how much the reference prefers each token to the best other one. Negative for a flip."""
    found = []
    for row, token in zip(rows, tokens, strict=True):
        if row and len(row.top) > 1:
            others = dict(row.top)
            own = others.pop(token, row.top[-1][1])
            found.append(own - max(others.values()))
    return found


def most_noise(leads: list[float]) -> float:
    """The widest logistic noise that fits these choices. Few near-ties leave it wide."""
    chances = (1 + np.tanh(np.outer(0.5 / SCALES, leads))) / 2
    fits = np.max([np.log(share + (1 - 2 * share) * chances).sum(1) for share in STRAYS], axis=0)
    return float(SCALES[fits >= fits.max() - STILL_FITS].max())
