"""Each decode of a faulty item, and the rule that it broke. The reference is checked like any other decode."""

from dataclasses import replace

from ..judge.evidence import Evidence
from ..judge.mismatch import TOKEN_MISMATCH, regretted
from ..judge.reading import read_segment
from ..judge.regrets import first_beyond_tolerance
from ..judge.segment import broken_invariants
from ..schema import Finding, Trace
from ..schema.hunts import Side
from ..schema.paths import through_eos
from .crew import Result

TWINS = {
    "untraced": "not asked for scores",
    "set-aside": "watched",
    "alone": "without the rest of its batch",
    "by-ids": "fed ids",
    "without-idle": "without its idle options",
}


def sides_of(result: Result, finding: Finding, elsewhere: list[Result]) -> list[Side]:
    """Every decode of the finding's item. `elsewhere` has the same trial's results on the other targets."""
    segment, target = result.segment_of(finding), result.cell.target
    evidence = _evidence(result, finding)
    twins = {
        probe: evidence.plain_calls("untraced")[:1] if probe == "untraced" else evidence.decodes.get(probe)
        for probe in TWINS
    }
    sides = [_side(target, evidence.trace, evidence)]
    sides += [_side(f"{target}, {TWINS[probe]}", traces[0], evidence) for probe, traces in twins.items() if traces]
    if "reference" in segment.decodes:
        sides.append(_side("the reference", result.decode(segment, "reference"), evidence))
    for other in elsewhere:
        if other.evidence.segments:
            theirs = _evidence(other, finding)
            sides.append(_side(other.cell.target, theirs.trace, theirs))
    return sides


def _evidence(result: Result, finding: Finding) -> Evidence:
    return read_segment(result.segment_of(finding), result.evidence.conditions, result.traces.trace).evidence


def _side(name: str, trace: Trace, evidence: Evidence) -> Side:
    sequences = [through_eos(sequence, evidence.options) for sequence in trace.sequences]
    return Side(name=name, sequences=sequences, broke=_broken_rule(trace, evidence))


def _broken_rule(trace: Trace, evidence: Evidence) -> str | None:
    if broken := broken_invariants(trace, evidence):
        return broken[0].message
    if trace.error:
        return trace.error
    if not evidence.options.do_sample and (choice := first_beyond_tolerance(evidence, trace)):
        return regretted(replace(evidence, trace=trace), choice, TOKEN_MISMATCH).message.replace("the target", "it", 1)
    return None
