"""The finding for two decodes that part."""

import math

from ..schema import Finding, Trace
from ..schema.paths import best
from .base import Kind
from .divergence import Divergence, first_drift
from .evidence import Evidence

TOKEN_MISMATCH = Kind(
    "token-mismatch",
    meaning="Differs from the reference beyond tolerance",
    cause="The target ranks tokens differently from the reference, by more than rounding explains.",
    fix="Compare with the last good release (`decodebench bisect`), or try a higher precision.",
)
NEAR_TIE = Kind(
    "near-tie",
    meaning="Information only; the cell passes",
    cause="Two choices score within the precision's tolerance, so rounding decides between them.",
    fix="Nothing to fix.",
)


def mismatch(evidence: Evidence, other: Trace, divergence: Divergence, kind: Kind, name: str) -> Finding:
    pieces = evidence.trace.pieces | other.pieces
    margin = divergence.margin if math.isfinite(divergence.margin) else None
    which = f"result {divergence.beam}" if divergence.beam else "the target"
    message = f"at step {divergence.step} {which} gives {spell(divergence.found, pieces)}"
    message += f" where {name} gives {spell(divergence.expected, pieces)}"
    if margin is not None:
        message += f" (margin {margin:.3g}, tolerance {evidence.margin:g})"
    drift = first_drift(other, evidence.trace, evidence.margin or 0)
    if drift and drift[0] < divergence.step:
        message += f"; the scores part from step {drift[0]} on, by {drift[1]:.3g}"
    if divergence.is_tie(evidence.margin or 0):
        kind = NEAR_TIE
    return kind.finding(
        step=divergence.step,
        beam=divergence.beam if evidence.options.num_beams > 1 else None,
        evidence={
            "expected": divergence.expected,
            "found": divergence.found,
            "margin": margin,
            "scores_part_at": drift and drift[0],
            "expected_tokens": best(other, evidence.options)[:64],
        },
        message=message,
    )


def spell(token: int | None, pieces: dict[int, str]) -> str:
    if token is None:
        return "the end"
    readable = pieces.get(token, "").replace("Ġ", " ").replace("Ċ", "\n")
    return f"{token} {readable!r}" if readable and readable.isascii() else f"token {token}"
