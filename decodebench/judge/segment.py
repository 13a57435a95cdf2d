"""Every check on one segment, and which findings follow from which."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..schema import CheckState, Finding, Trace
from . import beams, comparison, constraints, numerics
from .divergence import diverges
from .evidence import Evidence, Outcome, content

Check = Callable[[Evidence], Outcome | None]

# In order of depth: at one step, an earlier check's finding explains a later one's.
INVARIANTS: dict[str, Check] = {
    "finite-scores": numerics.check_scores,
    "live-beams": beams.check_live_beams,
    "penalties": constraints.check_penalties,
    "vocabulary": numerics.check_vocabulary,
    "constraints": constraints.check_constraints,
    "beam-scores": beams.check_beam_scores,
    "distinct-beams": beams.check_distinct,
}
COMPARISONS: dict[str, Check] = {
    "padding": comparison.check_padding,
    "embeddings": comparison.check_embeddings,
    "reference": comparison.check_reference,
    "teacher-forced": comparison.check_teacher_forced,
}
_EXPLAIN_AN_ERROR = ("mask-overflow", "non-finite", "beam-exhausted", "invalid-token")
_WHOLE_SEARCH = ("beam-score", "beam-duplicates", "beam-exhausted", "penalty-context", "mask-overflow", "non-finite")


@dataclass(frozen=True)
class Judgement:
    findings: list[Finding]  # `follows` counts within this list
    checks: dict[str, CheckState]


def broken_invariants(evidence: Evidence) -> list[Finding]:
    outcomes = (check(evidence) for check in INVARIANTS.values())
    return [finding for outcome in outcomes if outcome for finding in outcome.findings]


def judge_segment(evidence: Evidence) -> Judgement:
    outcomes = {name: outcome for name, check in (INVARIANTS | COMPARISONS).items() if (outcome := check(evidence))}
    if untraced := _check_untraced(evidence):
        outcomes["untraced"] = untraced
    findings = [finding for outcome in outcomes.values() for finding in outcome.findings]
    trace = evidence.trace
    explained = any(finding.kind in _EXPLAIN_AN_ERROR and _at_the_end(finding, trace) for finding in findings)
    if trace.error and (trace.timed_out or not explained):
        findings.append(_failure(trace))
    checks = {name: outcome.state for name, outcome in outcomes.items()}
    checks["completes"] = "failed" if trace.error else "passed"
    return Judgement(_linked(_without_repeats(findings), evidence), checks)


def _at_the_end(finding: Finding, trace: Trace) -> bool:
    return finding.kind != "beam-exhausted" or finding.step == trace.steps[-1].index


def _failure(trace: Trace) -> Finding:
    step = trace.steps[-1].index + 1 if trace.steps else None
    return Finding(kind="timeout" if trace.timed_out else "crash", step=step, message=trace.error or "")


def _check_untraced(evidence: Evidence) -> Outcome | None:
    """The plain call is the one that users make, so if it differs from the watched one it is judged too."""
    untraced, trace, rules = evidence.untraced, evidence.trace, evidence.rules
    if untraced is None or trace.error:
        return None
    if untraced.error:
        return Outcome([_failure(untraced)])
    if [content(each, rules) for each in untraced.sequences] == [content(each, rules) for each in trace.sequences]:
        return Outcome([])
    plain = replace(
        evidence,
        trace=as_tokens_only(untraced, evidence),
        untraced=None,
        forced=None,
        replayed=None,
        alone=None,
        by_ids=None,
    )
    found = judge_segment(plain).findings
    return Outcome(
        [each.model_copy(update={"message": f"when not traced, {each.message}", "follows": None}) for each in found]
    )


def as_tokens_only(untraced: Trace, evidence: Evidence) -> Trace:
    """Whisper's plain generate() leaves EOS off in some releases, which must not read as a cut-off output."""
    rules = evidence.rules
    if not evidence.whisper or untraced.baked_limit:
        return untraced
    ended = [each + rules.eos_token_id[:1] * (len(each) < rules.max_new_tokens) for each in untraced.sequences]
    return untraced.model_copy(update={"sequences": ended})


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """One of each kind: the earliest."""
    earliest: dict[str, Finding] = {}
    for finding in findings:
        held = earliest.setdefault(finding.kind, finding)
        if finding.step is not None and held.step is not None and finding.step < held.step:
            earliest[finding.kind] = finding
    return list(earliest.values())


def _linked(findings: list[Finding], evidence: Evidence) -> list[Finding]:
    """The deepest fault first, and under it those that it accounts for."""
    failures = [finding for finding in findings if finding.fails]
    if not failures:
        return findings
    root = failures[0]
    if root.step is None and root.op:
        # A graph that returns only tokens: its fault shows first where the tokens first go wrong.
        root = root.model_copy(
            update={"step": min((each.step for each in failures if each.step is not None), default=None)}
        )

    def follows(finding: Finding) -> bool:
        if finding.kind in ("beam-duplicates", "beam-score", "penalty-context") and root.kind not in (
            "mask-overflow",
            "non-finite",
        ):
            return False
        if root.kind == "penalty-context" and finding.kind == "token-mismatch" and _wrong_with_ids_too(evidence):
            return False
        # A late fault in beam search can change which beam wins, and so the very first token.
        if evidence.rules.num_beams > 1 and root.kind in _WHOLE_SEARCH:
            return True
        return root.step is None or finding.step is None or finding.step >= root.step

    rest = [finding for finding in findings if finding is not failures[0]]
    return [root, *(each.model_copy(update={"follows": 0}) if each.fails and follows(each) else each for each in rest)]


def _wrong_with_ids_too(evidence: Evidence) -> bool:
    if evidence.by_ids is None or evidence.reference is None or evidence.margin is None:
        return False
    divergence = diverges(evidence.reference, evidence.by_ids, evidence.rules)
    return divergence is not None and not divergence.is_tie(evidence.margin)
