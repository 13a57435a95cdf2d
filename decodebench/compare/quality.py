"""Errors in the output, and counts of work. Neither has any noise."""

from collections.abc import Sequence
from typing import Literal

from ..schema import ItemResult
from .results import ForwardCalls, Quality
from .sides import Sighting, item_key

Measure = Literal["wer", "cer", "token_error_rate"]
MEASURES: tuple[Measure, ...] = ("wer", "cer", "token_error_rate")
KEPT_ACCURACY = 0.99  # of the base's, as MLPerf asks of an optimised model


def qualities(base: Sequence[Sighting], head: Sequence[Sighting]) -> list[Quality]:
    """Whatever the weights: every backend agrees with a bad checkpoint, and only the transcripts do not."""
    found = []
    for measure in MEASURES:
        before, after = _errors(base, measure), _errors(head, measure)
        if shared := before.keys() & after.keys():
            old, new = (
                sum(side[key][0] for key in shared) / max(1, sum(side[key][1] for key in shared))
                for side in (before, after)
            )
            regressed = new - old > (1 - KEPT_ACCURACY) * max(0, 1 - old)
            if measure == "token_error_rate":
                # In a cell that passes, other tokens are near-ties or within int8's floors.
                regressed &= any(each.cell.status == "fail" for each in head)
            found.append(Quality(measure=measure, base=old, head=new, items=len(shared), regressed=regressed))
    return found


def _errors(side: Sequence[Sighting], measure: Measure) -> dict[tuple[str, str | None], tuple[int, int]]:
    """Errors and length for each item, from the run in which it did worst."""
    found: dict[tuple[str, str | None], tuple[int, int]] = {}
    for item in (item for each in side if each.measured for item in each.cell.items):
        if counts := _counts(item, measure):
            key = (item_key(item), item.transcript)
            found[key] = max(found.get(key, counts), counts)
    return found


def _counts(item: ItemResult, measure: Measure) -> tuple[int, int] | None:
    if measure == "token_error_rate":
        if item.token_errors is None or item.reference_tokens is None:
            return None
        length = max(1, len(item.reference_tokens))
        return min(item.token_errors, length), length
    errors = item.text_errors
    return (errors.errors, errors.length) if errors and (errors.unit == "word") == (measure == "wer") else None


def forward_calls(base: Sequence[Sighting], head: Sequence[Sighting]) -> ForwardCalls | None:
    """Of the runs that counted calls on the same items, the pair that shows the head worst."""
    counts = [
        ForwardCalls(
            base=old.forward_calls,
            head=new.forward_calls,
            rose=new.forward_calls - old.forward_calls > max(0, new.tokens - old.tokens),
        )
        for before in base
        for after in head
        if (old := before.cell.latency) and (new := after.cell.latency)
        if old.forward_calls and new.forward_calls
        if (before.cell.inputs_digest, old.items) == (after.cell.inputs_digest, new.items)
        # A base that failed with other tokens may have stopped early.
        if before.cell.status == "pass" or old.tokens == new.tokens
    ]
    return max(counts, key=lambda each: (each.rose, each.head - each.base), default=None)
