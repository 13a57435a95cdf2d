"""From a stored segment to what checks see: the target's decodes, and the reference's if that is sound."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ..schema import Conditions, SegmentEvidence, Tolerance, Trace
from .evidence import Evidence
from .segment import broken_invariants

ReadTrace = Callable[[str], Trace]


@dataclass
class Reading:
    evidence: Evidence
    notes: list[str] = field(default_factory=list)
    problem: str | None = None  # why the cell cannot pass, though the target is not at fault


def read_segment(
    segment: SegmentEvidence, conditions: Conditions, read: ReadTrace, transcript: str | None = None
) -> Reading:
    limits = segment.model_dump(include={"max_new_tokens", "min_new_tokens"})
    options = conditions.options.at_temperature(segment.temperature).model_copy(update=limits)
    own = conditions.model_copy(update={"options": options})
    decodes = {probe: _unpacked(map(read, names)) for probe, names in segment.decodes.items()}
    shared = ("item", "window", "row", "start_s", "clip_s", "frames", "prompt_ids", "aside", "front_end")
    facts = {name: getattr(segment, name) for name in shared}
    evidence = Evidence(decodes.pop("traced")[0], own, segment.prompt, decodes, transcript=transcript, **facts)
    reading = Reading(evidence)
    _examine_reference(reading, segment)
    _note_baked_limit(reading)
    return reading


def _unpacked(traces: Iterable[Trace]) -> list[Trace]:
    return [call.model_copy(update={"pieces": each.pieces}) for each in traces for call in each.calls or [each]]


def _examine_reference(reading: Reading, segment: SegmentEvidence) -> None:
    evidence, reference = reading.evidence, reading.evidence.reference
    if reference is None:
        return
    exact = evidence.conditions.model_copy(update={"tolerance": Tolerance(margin=0.0)})
    if broken := broken_invariants(reference, replace(evidence, conditions=exact)):
        reading.notes.append(
            f"item {segment.item} is not held to the reference's tokens: it has a {broken[0].kind} of its own"
        )
        if segment.accepted_in:
            reading.problem = (
                f"the tokens of item {segment.item} in {segment.accepted_in} break the workload's own rules; "
                "run `decodebench accept` again"
            )
    elif reference.error:
        reading.problem = f"the reference could not decode item {segment.item}: {reference.error}"
    else:
        return
    reading.evidence = _without(evidence, "reference")


def _note_baked_limit(reading: Reading) -> None:
    baked, wanted = reading.evidence.trace.baked_limit, reading.evidence.options.max_new_tokens
    if baked not in (None, wanted):
        reading.notes.append(f"the file stops at {baked} new tokens, and the workload at {wanted}")


def _without(evidence: Evidence, probe: str) -> Evidence:
    return replace(evidence, decodes={name: traces for name, traces in evidence.decodes.items() if name != probe})
