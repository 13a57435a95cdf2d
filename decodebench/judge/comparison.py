"""Holding a decode against the reference, and against the same target decoding another way."""

import math
from dataclasses import dataclass

from ..schema import Finding, Kind, Row, Trace
from .divergence import Divergence, diverges, first_drift, margin_of, score_error
from .evidence import UNOBSERVABLE, Evidence, Outcome, Tree, best, through_eos


@dataclass(frozen=True)
class Forced:
    """The target's scores beside the reference's, at each step along the reference's tokens."""

    margins: list[float]  # in the reference, of the token that the target ranks first
    choices: list[tuple[int | None, int | None]]  # the reference's first and the target's
    logit_error: float | None

    @property
    def agreeing(self) -> int:
        return sum(ours == theirs for ours, theirs in self.choices)


def reference_path(evidence: Evidence) -> list[int]:
    assert evidence.reference
    return through_eos(evidence.reference.sequences[0], evidence.rules)


def needs_forcing(evidence: Evidence) -> bool:
    """A trace that went the reference's way already holds the teacher-forced scores."""
    comparable = evidence.reference is not None and bool(evidence.trace.steps) and not evidence.trace.error
    return comparable and Tree(evidence.trace).along(reference_path(evidence)) is None


def needs_replay(evidence: Evidence) -> bool:
    """After a near-tie the target is on a path that the reference has not scored."""
    if evidence.reference is None or evidence.margin is None or evidence.rules.num_beams > 1 or evidence.trace.error:
        return False
    divergence = diverges(evidence.reference, evidence.trace, evidence.rules)
    return divergence is not None and divergence.is_tie(evidence.margin)


def teacher_forced(evidence: Evidence) -> Forced | None:
    if evidence.reference is None or not (path := reference_path(evidence)):
        return None
    expected, found = Tree(evidence.reference).along(path), Tree(evidence.forced or evidence.trace).along(path)
    if expected is None or found is None:
        return None
    pairs = list(zip(expected, found, strict=True))
    errors = [error for ours, theirs in pairs if (error := score_error(ours, theirs)) is not None]
    return Forced(
        [margin_of(ours, _first(theirs)) for ours, theirs in pairs],
        [(_first(ours), _first(theirs)) for ours, theirs in pairs],
        max(errors, default=None),
    )


def _first(row: Row) -> int | None:
    return row.top[0][0] if row.top else None


def check_reference(evidence: Evidence) -> Outcome | None:
    trace, tolerance = evidence.trace, evidence.margin
    if evidence.rules.do_sample:
        return None
    if evidence.reference is None or trace.error:
        return UNOBSERVABLE
    if tolerance is None:
        return Outcome([])  # int8 is judged on agreement, over the whole item
    divergence = diverges(evidence.reference, trace, evidence.rules)
    if divergence is None:
        return Outcome([])
    findings = [_finding(evidence, evidence.reference, divergence, "token-mismatch", "the reference")]
    if not findings[0].fails and evidence.replayed:
        tokens = through_eos(trace.sequences[0], evidence.rules)
        rows = Tree(evidence.replayed).along(tokens) or []
        later = (Divergence(at, 0, _first(row), tokens[at], margin_of(row, tokens[at])) for at, row in enumerate(rows))
        if wrong := next((each for each in later if each.margin > tolerance), None):
            findings.append(
                _finding(
                    evidence, evidence.replayed, wrong, "token-mismatch", "the reference, given the same tokens so far,"
                )
            )
    return Outcome(findings)


def check_teacher_forced(evidence: Evidence) -> Outcome | None:
    if evidence.rules.do_sample:
        return None
    if evidence.forced and evidence.forced.error:
        message = f"teacher-forcing along the reference's tokens failed: {evidence.forced.error}"
        return Outcome([Finding(kind="timeout" if evidence.forced.timed_out else "crash", message=message)])
    forced = teacher_forced(evidence)
    if forced is None or evidence.reference is None:
        return UNOBSERVABLE
    for step, (margin, (expected, found)) in enumerate(zip(forced.margins, forced.choices, strict=True)):
        if evidence.margin is not None and expected != found and margin > evidence.margin:
            divergence = Divergence(step, 0, expected, found, margin)
            finding = _finding(evidence, evidence.reference, divergence, "token-mismatch", "the reference")
            return Outcome([finding.model_copy(update={"message": f"teacher-forced, {finding.message}"})])
    return Outcome([])


def check_padding(evidence: Evidence) -> Outcome | None:
    return _same_as(evidence, evidence.alone, "padding-sensitive", "the item decoded alone")


def check_embeddings(evidence: Evidence) -> Outcome | None:
    return _same_as(evidence, evidence.by_ids, "token-mismatch", "the same target fed ids")


def _same_as(evidence: Evidence, twin: Trace | None, kind: Kind, name: str) -> Outcome | None:
    if twin is None:
        return None
    if twin.error and not evidence.trace.error:
        return Outcome([Finding(kind="timeout" if twin.timed_out else "crash", message=f"{name} failed: {twin.error}")])
    if evidence.trace.error or evidence.margin is None:  # dynamic int8 takes its scales from the whole batch
        return UNOBSERVABLE
    divergence = diverges(twin, evidence.trace, evidence.rules)
    return Outcome([_finding(evidence, twin, divergence, kind, name)] if divergence else [])


def _finding(evidence: Evidence, other: Trace, divergence: Divergence, kind: Kind, name: str) -> Finding:
    def spell(token: int | None) -> str:
        piece = (evidence.trace.pieces | other.pieces).get(token) if token is not None else None
        readable = piece and piece.replace("Ġ", " ").replace("Ċ", "\n")
        return (
            "the end"
            if token is None
            else f"{token} {readable!r}"
            if readable and readable.isascii()
            else f"token {token}"
        )

    margin = divergence.margin if math.isfinite(divergence.margin) else None
    which = f"result {divergence.beam}" if divergence.beam else "the target"
    message = f"at step {divergence.step} {which} gives {spell(divergence.found)}"
    message += f" where {name} gives {spell(divergence.expected)}"
    if margin is not None:
        message += f" (margin {margin:.3g}, tolerance {evidence.margin:g})"
    drift = first_drift(other, evidence.trace, evidence.margin or 0)
    if drift and drift[0] < divergence.step:
        message += f"; the scores part from step {drift[0]} on, by {drift[1]:.3g}"
    return Finding(
        kind="near-tie" if divergence.is_tie(evidence.margin or 0) else kind,
        step=divergence.step,
        beam=divergence.beam if evidence.rules.num_beams > 1 else None,
        evidence={
            "expected": divergence.expected,
            "found": divergence.found,
            "margin": margin,
            "scores_part_at": drift and drift[0],
            "expected_tokens": best(other, evidence.rules)[:64],
        },
        message=message,
    )
