"""What the reference gives when it searches wrongly. In reduced precision, regret alone cannot tell that from noise."""

from collections.abc import Iterator, Sequence
from typing import Any

from ..families.inputs import Inputs, Segment
from ..schema import Options, Trace
from .probing import Decoded
from .reference import Reference


def search_wrongly(reference: Reference, batches: Sequence[Decoded]) -> None:
    """For a loop in reduced precision whose work cannot be followed step by step."""
    for decoded in batches:
        for (segment, decodes), output in zip(decoded.segments(), decoded.outputs, strict=True):
            applies = output.sequences and not decoded.sampled and "mistaken" not in decodes
            if applies and (mistaken := list(_mistaken(reference, decoded.inputs, segment))):
                decodes["mistaken"] = mistaken


def can_be_followed(trace: Trace, options: Options) -> bool:
    return any(step.kept is not None or options.num_beams == 1 for step in trace.steps)


def _mistaken(reference: Reference, inputs: Inputs, segment: Segment) -> Iterator[Trace]:
    def results(**changes: Any) -> list[list[int]]:
        return reference.results_with(inputs, segment, changes)

    for option, value in _wrong_values(segment.options):
        for sequence in results(**{option: value, "num_return_sequences": 1}):
            yield Trace(sequences=[sequence], mistake=f"{option} = {value:g}")
    if (beams := segment.options.num_beams) > 1:
        for place, sequence in enumerate(results(num_return_sequences=beams)):
            if place in (1, segment.options.num_return_sequences - 1, beams - 1) and place > 0:
                yield Trace(sequences=[sequence], mistake=f"result {place} in first place")


def _wrong_values(options: Options) -> list[tuple[str, float]]:
    wrong: list[tuple[str, float]] = [("repetition_penalty", 1.0)]
    if options.num_beams > 1:
        wrong += [("num_beams", beams) for beams in sorted({1, options.num_beams // 2})]
        wrong += [("length_penalty", 0.0), ("length_penalty", 1.0)]
    return [(option, value) for option, value in wrong if getattr(options, option) != value]
