"""Hold what a masking graph returned against exact masking."""

from collections.abc import Sequence

import numpy as np

from .cases import MaskProbe

OUTCOMES = ("invalid-token", "nan", "wrong-token", "leak", "distorted", "safe")  # the worst first
_MOST_LEAKED = 1e-3  # probability on banned tokens
_MOST_MOVED = 0.05  # total variation distance; int8 over the scores' own range moves about 0.01


def outcome_of(probes: Sequence[MaskProbe], outputs: Sequence[dict[str, np.ndarray]]) -> tuple[str, str | None]:
    """The worst outcome over the probes, and its evidence."""
    verdicts = [_outcome_of_one(probe, output) for probe, output in zip(probes, outputs, strict=True)]
    return min(verdicts, key=lambda verdict: OUTCOMES.index(verdict[0]))


def _outcome_of_one(probe: MaskProbe, output: dict[str, np.ndarray]) -> tuple[str, str | None]:
    scores, token = output["scores"].astype(np.float64).ravel(), int(output["token"].item())
    broken = int((~(scores < np.inf)).sum())
    count = f"{broken} of {scores.size} scores are NaN or +inf"
    if not 0 <= token < probe.banned.size:
        return "invalid-token", f"argmax is {token}; {count}"
    if broken:
        return "nan", f"{count}; argmax is {token}"
    if np.isneginf(scores).all():
        return "nan", "every score is −inf, so a softmax gives NaN"
    if probe.banned.all():  # no answer is right; a padded position only has to stay finite
        return "safe", None
    exact = _softmax(np.where(probe.banned, -np.inf, probe.inputs["scores"].astype(np.float64).ravel()))
    seen = _softmax(scores)
    if token != exact.argmax():
        return "wrong-token", f"argmax is {token}, not {exact.argmax()}"
    if (leaked := seen[probe.banned].sum()) > _MOST_LEAKED:
        return "leak", f"banned tokens keep a probability of {leaked:.2g}"
    if (moved := np.abs(seen - exact).sum() / 2) > _MOST_MOVED:
        return "distorted", f"{moved:.0%} of the probability has moved"
    return "safe", None


def _softmax(scores: np.ndarray) -> np.ndarray:
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()
