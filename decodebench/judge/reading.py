"""From a stored segment to what checks see: the decode that stands for the target, and the reference if it is sound."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from ..schema import Conditions, SegmentEvidence, Tolerance, Trace
from .evidence import Evidence, as_tokens_only, odd_one
from .segment import broken_invariants

ReadTrace = Callable[[str], Trace]


@dataclass
class Reading:
    evidence: Evidence
    trace_name: str
    notes: list[str] = field(default_factory=list)
    problem: str | None = None  # why the cell cannot pass, though the target is not at fault


def read_segment(segment: SegmentEvidence, conditions: Conditions, read: ReadTrace) -> Reading:
    limits = segment.model_dump(include={"max_new_tokens", "min_new_tokens"})
    own = conditions.model_copy(update={"options": conditions.options.model_copy(update=limits)})
    decodes = {probe: [read(name) for name in names] for probe, names in segment.decodes.items()}
    evidence = Evidence(decodes.pop("traced")[0], own, segment.prompt, decodes, segment.item, segment.window)
    reading = Reading(evidence, segment.decodes["traced"][0])
    _examine_reference(reading, segment)
    _fall_back_on_plain_call(reading, segment)
    _note_baked_limit(reading)
    return reading


def _examine_reference(reading: Reading, segment: SegmentEvidence) -> None:
    evidence, reference = reading.evidence, reading.evidence.reference
    if reference is None:
        return
    exact = evidence.conditions.model_copy(update={"tolerance": Tolerance(margin=0.0)})
    if broken := broken_invariants(reference, replace(evidence, conditions=exact)):
        reading.notes.append(
            f"item {segment.item} is judged on invariants alone: the reference has a {broken[0].kind} of its own"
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


def _fall_back_on_plain_call(reading: Reading, segment: SegmentEvidence) -> None:
    evidence, repeats = reading.evidence, reading.evidence.decodes.get("untraced")
    if not evidence.trace.error or not repeats or repeats[0].error or broken_invariants(evidence.trace, evidence):
        return
    plain = odd_one(repeats)
    reading.notes.append(
        f"item {segment.item} is judged on its tokens alone: tracing it failed ({evidence.trace.error})"
    )
    reading.trace_name = segment.decodes["untraced"][repeats.index(plain)]
    reading.evidence = replace(_without(evidence, "untraced"), trace=as_tokens_only(plain, evidence))


def _note_baked_limit(reading: Reading) -> None:
    baked, wanted = reading.evidence.trace.baked_limit, reading.evidence.options.max_new_tokens
    if baked not in (None, wanted):
        reading.notes.append(f"the file stops at {baked} new tokens, and the workload at {wanted}")


def _without(evidence: Evidence, probe: str) -> Evidence:
    return replace(evidence, decodes={name: traces for name, traces in evidence.decodes.items() if name != probe})
