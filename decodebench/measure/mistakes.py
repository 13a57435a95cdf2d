"""What the reference gives when it searches wrongly. In reduced precision, regret alone cannot tell that from noise."""

from collections.abc import Iterator
from typing import Any

from ..families.inputs import Segment
from ..schema import Options, Trace
from .probing import Probing


def search_wrongly(probing: Probing) -> None:
    """Only for a loop whose work cannot be followed step by step."""
    if probing.sampled or not probing.reduced_precision:
        return
    for segment, decodes in zip(probing.batch, probing.decodes, strict=True):
        trace = decodes["traced"][0]
        followed = any(step.kept is not None or segment.options.num_beams == 1 for step in trace.steps)
        if trace.sequences and not followed and (mistaken := list(_mistaken(probing, segment))):
            decodes["mistaken"] = mistaken


def _mistaken(probing: Probing, segment: Segment) -> Iterator[Trace]:
    def results(**changes: Any) -> list[list[int]]:
        return probing.reference.results_with(probing.inputs, segment, changes)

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
