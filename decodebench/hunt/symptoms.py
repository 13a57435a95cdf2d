"""Reduces a trial's findings to symptoms, dropping the details that vary between trials with one cause."""

import re
from dataclasses import dataclass
from itertools import starmap

from ..judge.base import finding_kinds
from ..schema import Finding
from ..schema.evidence import judged_probe
from .crew import Result
from .trials import Trial

REFUSING = ("ValueError", "NotImplementedError")
TELLING = ("inputs_embeds", "batch", "supported")  # besides the names of options
SAY_NOTHING = {
    "max",
    "min",
    "new",
    "num",
    "no",
    "do",
    "id",
    "ids",
    "size",
    "token",
    "tokens",
    "return",
    "use",
    "p",
    "k",
}
# Options that play the same role in a fault, and so count as one in its trigger.
ROLES = {
    **dict.fromkeys(("repetition_penalty", "no_repeat_ngram_size", "bad_words_ids", "sequence_bias"), "context"),
    **dict.fromkeys(("encoder_repetition_penalty", "encoder_no_repeat_ngram_size", "forced_bos_token_id"), "context"),
    **dict.fromkeys(("top_k", "top_p", "min_p", "typical_p", "epsilon_cutoff", "eta_cutoff"), "truncation"),
    **dict.fromkeys(("max_length", "min_length"), "length"),
}
# One difference can show as any of these kinds, by chance.
MISMATCHES = ("token-mismatch", "score-mismatch", "padding-sensitive", "option-sensitive")
RESTARTED = "the library decoded a window again"  # which breaks one rule or another, as chance has it
# Every decode has these, written or not.
INCIDENTAL = ("max_new_tokens", "seed", "eos_token_id", "pad_token_id", "language")


@dataclass(frozen=True, order=True)
class Symptom:
    target: str
    kind: str
    detail: str

    @property
    def name(self) -> str:
        return ": ".join(filter(None, [self.kind, self.detail]))

    @property
    def names_its_cause(self) -> bool:
        return self.detail == RESTARTED


def symptoms_of(result: Result) -> dict[Symptom, Finding]:
    """The symptom of each failing finding that is not a consequence of another, with its first such finding."""
    found: dict[Symptom, Finding] = {}
    target = result.cell.target
    findings = [] if refusal(result) else result.cell.findings
    # An exception for one item of a batch crashes the others too.
    explained = any(finding_kinds()[each.kind].ends_decoding for each in findings if each.kind != "crash")
    for finding in findings:
        if finding.fails and finding.follows is None and not (explained and finding.kind == "crash"):
            restarted = result.judged(result.segment_of(finding)).restarted
            # With options that the judge has no rules for, a beam's score is only compared with the reference's.
            differs = finding.kind == "beam-score" and bool(result.evidence.conditions.other_options)
            kind = "mismatch" if differs or finding.kind in MISMATCHES else finding.kind
            symptom = Symptom(target, "", RESTARTED) if restarted else Symptom(target, kind, _detail(finding))
            found.setdefault(symptom, finding)
    return found


def only_in_scores(result: Result, symptom: Symptom) -> bool:
    """Whether the symptom shows only in scores. A case with wrong tokens makes a better report."""
    return symptoms_of(result)[symptom].kind == "score-mismatch"


def refusal(result: Result) -> str | None:
    """The library's error, if it rejected the input before decoding and named the part at fault."""
    if result.cell.status != "fail":  # nothing raised, so no trace need be read again
        return None
    names = {*TELLING, *(word for name in result.trial.generate for word in (name, *name.split("_")))}
    calls = [
        (each, probe)
        for each in result.evidence.segments
        for probe in (judged_probe(each.decodes), "by-ids")
        if probe in each.decodes
    ]
    for trace in starmap(result.decode, calls):
        error = trace.error or ""
        on_purpose = error.startswith(REFUSING) or (error.startswith("RuntimeError") and " requires " in error)
        if on_purpose and not trace.steps and any(name in error for name in names - SAY_NOTHING):
            return error
    return None


def trigger_of(trial: Trial) -> frozenset[str]:
    """The trial's options by role, without incidental ones. For a shrunk trial, these are what its fault needs."""
    return frozenset(ROLES.get(name, name) for name in trial.traits if name not in INCIDENTAL)


def _detail(finding: Finding) -> str:
    if finding.kind == "crash":
        return re.sub(r"\[[\d, ]*\]|-?\d+", "N", finding.message.rpartition(" failed: ")[2])[:100]
    if finding.kind == "constraint-violated":
        return str(finding.evidence.get("rule") or " ".join(sorted(finding.evidence)))
    return ""
