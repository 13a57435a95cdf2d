"""From a stored segment to what checks see: the target's decodes, and the reference's if that is sound."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ..schema import Conditions, SegmentEvidence, Stop, Tolerance, Trace
from ..schema.evidence import judged_probe
from ..schema.paths import with_final_eos
from .evidence import Evidence
from .regrets import choices_of
from .segment import broken_invariants, judge_segment

ReadTrace = Callable[[str], Trace]


@dataclass
class Reading:
    evidence: Evidence
    notes: list[str] = field(default_factory=list)
    stop: Stop | None = None  # why the cell cannot pass, though the target is not at fault


def read_segment(
    segment: SegmentEvidence, conditions: Conditions, read: ReadTrace, transcript: str | None = None
) -> Reading:
    decodes = {probe: _unpacked(map(read, names)) for probe, names in segment.decodes.items()}
    return _reading(segment, conditions, decodes, transcript)


def in_doubt(segment: SegmentEvidence, conditions: Conditions, decodes: dict[str, list[Trace]]) -> bool:
    """Whether a closer look is needed: the segment fails on these decodes, or they have no replay."""
    evidence = _reading(segment, conditions, decodes).evidence
    if not evidence.conditions.by_text and choices_of(evidence, evidence.trace) is None:
        return True
    return any(finding.fails for finding in judge_segment(evidence).findings)


def _reading(
    segment: SegmentEvidence, conditions: Conditions, decodes: dict[str, list[Trace]], transcript: str | None = None
) -> Reading:
    limits = segment.model_dump(include={"max_new_tokens", "min_new_tokens"})
    options = replace(conditions.options.at_temperature(segment.temperature), **limits)
    options = options.after_prompt(len(segment.prompt))
    of_the_clip = {
        "by_text": conditions.by_text or segment.by_text,
        "long_form": segment.long_form or conditions.long_form,
    }
    own = conditions.model_copy(update={"options": options, **of_the_clip})
    shared = ("item", "window", "row", "start_s", "clip_s", "frames", "prompt_ids", "aside", "sibling", "front_end")
    facts = {name: getattr(segment, name) for name in (*shared, "own_prompt", "own_text")}
    judged = decodes[judged_probe(decodes)][0]
    if "traced" not in decodes and conditions.plain_call_omits_eos:
        judged = with_final_eos(judged, options)
    others = {probe: traces for probe, traces in decodes.items() if probe != "traced"}
    if "mistaken" in others:  # as format 1 calls them
        others["rival"] = others.pop("mistaken")
    reading = Reading(Evidence(judged, own, segment.prompt, others, transcript=transcript, **facts))
    _examine_reference(reading, segment)
    reading.stop = reading.stop or _if_held_to_nothing(reading.evidence)
    _note_baked_limit(reading)
    return reading


def _unpacked(traces: Iterable[Trace]) -> list[Trace]:
    return [call.model_copy(update={"pieces": each.pieces}) for each in traces for call in each.calls or [each]]


def _examine_reference(reading: Reading, segment: SegmentEvidence) -> None:
    evidence, reference = reading.evidence, reading.evidence.reference
    if reference is None:
        return
    exact = evidence.conditions.model_copy(update={"tolerance": Tolerance(margin=0.0), "blurs_stops": True})
    if broken := broken_invariants(reference, replace(evidence, conditions=exact)):
        reading.notes.append(
            f"item {segment.item} is not compared with the reference's tokens: it has a {broken[0].kind} of its own"
        )
        if segment.accepted_in:
            problem = f"the tokens of item {segment.item} in {segment.accepted_in} break the workload's own rules"
            reading.stop = Stop(status="error", reason=f"{problem}; run `decodebench accept` again")
    elif reference.error:
        problem = f"the reference could not decode item {segment.item}: {reference.error}"
        reading.stop = Stop(status="error", reason=problem)
    else:
        return
    reading.evidence = _without(evidence, "reference", "checkpoint")


def _if_held_to_nothing(evidence: Evidence) -> Stop | None:
    """A stop if the output has neither a reference decode nor a replay to be checked against."""
    trace, options = evidence.trace, evidence.conditions.other_options
    if trace.error or evidence.reference or choices_of(evidence, trace) is not None:
        return None
    if problem := next((each.error for each in evidence.decodes.get("replayed", ()) if each.error), None):
        return Stop(status="error", reason=f"the reference could not replay item {evidence.item}: {problem}")
    cause = f" under {', '.join(options)}" if options else ""
    reason = f"item {evidence.item} cannot be compared with the reference: its tokens cannot be replayed{cause}"
    return Stop(status="skipped", reason=reason)


def _note_baked_limit(reading: Reading) -> None:
    baked, wanted = reading.evidence.trace.baked_limit, reading.evidence.options.max_new_tokens
    if baked not in (None, wanted):
        reading.notes.append(f"the file stops at {baked} new tokens, and the workload at {wanted}")


def _without(evidence: Evidence, *probes: str) -> Evidence:
    return replace(evidence, decodes={name: traces for name, traces in evidence.decodes.items() if name not in probes})
