"""Every check on one segment, and which findings follow from which."""

from dataclasses import dataclass, replace

from ..schema import CheckState, Finding, Trace
from .bans import PENALTY_CONTEXT
from .base import CHECKS, finding_kinds
from .divergence import diverges
from .evidence import Evidence
from .mismatch import TOKEN_MISMATCH


@dataclass(frozen=True)
class Judgement:
    findings: list[Finding]  # `follows` is an index into this list
    checks: dict[str, CheckState]
    notes: list[str]


def judge_segment(evidence: Evidence) -> Judgement:
    outcomes = {name: outcome for name, check in CHECKS.items() if (outcome := check().outcome(evidence))}
    explained = any(outcome.explains_error for outcome in outcomes.values()) and not evidence.trace.timed_out
    kept = [outcome for name, outcome in outcomes.items() if not (explained and name == "completes")]
    findings = _without_last_resorts(_without_repeats([finding for outcome in kept for finding in outcome.findings]))
    checks = {name: outcome.state for name, outcome in outcomes.items()}
    return Judgement(_linked(findings, evidence), checks, [note for outcome in kept for note in outcome.notes])


def broken_invariants(trace: Trace, evidence: Evidence) -> list[Finding]:
    """The findings of the invariant checks, which need only the decode itself. An exception is not among them."""
    alone = replace(evidence, trace=trace, decodes={})
    outcomes = (check().outcome(alone) for check in CHECKS.values() if check.invariant)
    return [finding for outcome in outcomes if outcome for finding in outcome.findings]


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """Keeps the earliest finding of each kind, and merges the others into it."""
    alike: dict[str, list[Finding]] = {}
    for finding in findings:
        alike.setdefault(finding.kind, []).append(finding)
    kept = []
    for first, *others in alike.values():
        earlier = [
            each for each in others if None not in (each.step, first.step) and (each.step or 0) < (first.step or 0)
        ]
        kept.append(_answering_for(min(earlier, key=lambda each: each.step or 0, default=first), [first, *others]))
    return kept


def _without_last_resorts(findings: list[Finding]) -> list[Finding]:
    kinds = finding_kinds()
    resorts = [each for each in findings if kinds[each.kind].last_resort]
    root = next((each for each in findings if each.fails and each not in resorts), None)
    if root is None or not resorts:
        return findings
    return [_answering_for(each, resorts) if each is root else each for each in findings if each not in resorts]


def _answering_for(finding: Finding, others: list[Finding]) -> Finding:
    """Merges the extent and outputs of `others` into the finding, so that a waiver for it covers nothing unlisted."""
    every = [finding, *others]
    outputs = sorted({tuple(sequence) for each in every for sequence in each.output or ()})
    extent = max((each.extent for each in every if each.extent is not None), default=None)
    return finding.model_copy(update={"extent": extent, "output": list(map(list, outputs)) or None})


def _linked(findings: list[Finding], evidence: Evidence) -> list[Finding]:
    """Puts the deepest failure first, and marks the findings that follow from it."""
    failures = [finding for finding in findings if finding.fails]
    if not failures:
        return findings
    root = failures[0]
    if root.step is None and root.op:
        # A graph that returns only tokens: its fault shows first where the tokens first go wrong.
        root = root.model_copy(
            update={"step": min((each.step for each in failures if each.step is not None), default=None)}
        )
    linked = [root]
    for finding in findings:
        if finding is not failures[0]:
            follows = finding.fails and _accounts_for(root, finding, evidence)
            linked.append(finding.model_copy(update={"follows": 0}) if follows else finding)
    return linked


def _accounts_for(root: Finding, finding: Finding, evidence: Evidence) -> bool:
    kinds = finding_kinds()
    cause, effect = kinds[root.kind], kinds[finding.kind]
    if effect.stands_alone and not cause.spoils_scores:
        return False
    if (cause, effect) == (PENALTY_CONTEXT, TOKEN_MISMATCH) and _wrong_with_ids_too(evidence):
        return False
    if cause == PENALTY_CONTEXT and finding.evidence.get("unpenalised"):  # generated tokens are no part of the prompt
        return False
    if evidence.options.num_beams > 1 and cause.sways_beams:
        return True
    return root.step is None or finding.step is None or finding.step >= root.step


def _wrong_with_ids_too(evidence: Evidence) -> bool:
    by_ids = evidence.decode("by-ids")
    if by_ids is None or evidence.reference is None or evidence.margin is None:
        return False
    divergence = diverges(evidence.reference, by_ids, evidence.options)
    return divergence is not None and not divergence.is_tie(evidence.margin)
