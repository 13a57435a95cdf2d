"""The findings for tokens that are not those expected."""

import math
from typing import Any

from ..schema import Finding, Trace
from ..schema.paths import best
from .base import Kind
from .diagnosis import diagnose
from .divergence import Divergence
from .drift import first_drift
from .evidence import Evidence
from .regrets import Choice

TOKEN_MISMATCH = Kind(
    "token-mismatch",
    meaning="Differs from the reference beyond tolerance",
    cause="The target ranks tokens differently from the reference, by more than rounding explains.",
    fix="Compare with the last good release (`decodebench bisect`).",
)
NEAR_TIE = Kind(
    "near-tie",
    meaning="Information only; the cell passes",
    cause="Two choices score within the precision's tolerance, so rounding decides between them.",
    fix="Nothing to fix.",
)


def mismatch(evidence: Evidence, other: Trace, divergence: Divergence, kind: Kind, name: str) -> Finding:
    """The finding for two decodes that diverge. `name` describes `other` in the message."""
    # Measured noise can tip a choice to EOS as to any token. A wide tolerance alone excuses no early end.
    is_noise = evidence.conditions.noise and divergence.margin <= min(
        evidence.margin or 0, evidence.conditions.noise.worst
    )
    if is_noise or divergence.is_tie(evidence.margin or 0):
        kind = NEAR_TIE
    margin = divergence.margin if math.isfinite(divergence.margin) else None
    which = f"result {divergence.beam}" if divergence.beam else "the target"
    message = f"at step {divergence.step} {which} gives {_spell(evidence, divergence.found)}"
    message += f" where {name} gives {_spell(evidence, divergence.expected)}"
    if margin is not None:
        message += f" (margin {margin:.3g}, tolerance {evidence.margin:g})"
    facts: dict[str, Any] = {"expected": divergence.expected, "found": divergence.found, "margin": margin}
    facts_of_other = {"expected_tokens": best(other, evidence.options)[:64]}
    return _finding(evidence, kind, divergence.step, divergence.beam, message, facts | facts_of_other)


def regretted(evidence: Evidence, choice: Choice, kind: Kind) -> Finding:
    """The finding for a token that the reference, given the target's own tokens so far, would not have allowed."""
    options, tolerance = evidence.options, evidence.tolerance.worst_regret
    which = f"result {choice.result}" if choice.result else "the target"
    message = f"at step {choice.step} {which} gives {_spell(evidence, choice.token)}, which the reference, "
    message += "given the same tokens so far, "
    regret = choice.regret if math.isfinite(choice.regret) else None
    if regret is None:
        message += "does not allow at all"
    elif options.num_beams > 1 and not {choice.token, choice.best} <= set(options.eos_token_id):
        message += f"scores {regret:.3g} too low for any of {options.num_beams} beams (tolerance {tolerance:g})"
    else:
        ahead = "its best" if choice.best is None else _spell(evidence, choice.best)
        message += f"scores {regret:.3g} below {ahead} (tolerance {tolerance:g})"
    facts = {"expected": choice.best, "found": choice.token, "margin": regret}
    return _finding(evidence, kind, choice.step, choice.result, message, facts)


def _finding(evidence: Evidence, kind: Kind, step: int, result: int, message: str, facts: dict[str, Any]) -> Finding:
    drift, sequences = first_drift(evidence, evidence.trace), evidence.trace.sequences
    if facts["found"] in (None, *evidence.options.eos_token_id):
        message += evidence.remark_on_ending(step)
    if drift and drift.step < step:
        message += f"; the scores part from step {drift.step} on, by {drift.error:.3g}"
    return kind.finding(
        step=step,
        beam=result if evidence.options.num_beams > 1 else None,
        evidence=facts | {"scores_part_at": drift and drift.step},
        message=message,
        output=sequences if len(sequences) > 1 else None,
        **(diagnose(evidence) if kind is TOKEN_MISMATCH else {}),
    )


def _spell(evidence: Evidence, token: int | None) -> str:
    return "the end" if token is None else f"token {evidence.spell(token)}"
