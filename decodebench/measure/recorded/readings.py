"""How some records may have been decoded, where their options leave that open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...cases.decoding import with_options
from ...families.inputs import Inputs
from .record import Record


def readings(plain: Inputs, records: Sequence[Record]) -> Iterator[Inputs]:
    """The inputs to try, likeliest first. Whisper's text does not show whether it was decoded with timestamps."""
    if not plain.family.has_prefix or plain.case.long_form or "return_timestamps" in plain.case.generate:
        yield plain
        return
    timed = with_timestamps(plain)
    rules = timed.case.long_form
    plain.make_features()
    has_times = rules and any(map(rules.is_timestamp, (token for each in records for token in each.tokens or ())))
    if has_times or has_long_clips(plain):
        yield timed
        return
    yield plain
    if not timed.case.obstacle and all(each.tokens is None for each in records):
        yield timed


def with_timestamps(inputs: Inputs) -> Inputs:
    """The inputs with return_timestamps on, even if the workload says otherwise."""
    case = replace(inputs.case, sources=inputs.case.sources | {"return_timestamps": "runtime"})
    case = with_options(case, inputs.family, {"runtime": {"return_timestamps": True}})
    return Inputs(replace(case, adapted=True), inputs.scratch, inputs.family)


def has_long_clips(inputs: Inputs) -> bool:
    """Whether any clip would be cut into fixed windows."""
    return any(segment.window for segment in inputs.segments())
