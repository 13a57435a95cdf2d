"""Errors in the output, and counts of work. Neither has any noise."""

from collections.abc import Sequence
from itertools import product
from typing import get_args

from ..schema import ItemResult
from .results import ErrorRate, ForwardCalls, Quality
from .sides import Sighting, item_key

KEPT_ACCURACY = 0.99  # of the base's, as MLPerf asks of an optimised model


def qualities(base: Sequence[Sighting], head: Sequence[Sighting]) -> list[Quality]:
    """Whatever the weights: every backend agrees with a bad checkpoint, and only the transcripts do not."""
    found = []
    for measure in get_args(ErrorRate):
        before, after = _errors(base, measure), _errors(head, measure)
        if shared := before.keys() & after.keys():
            old, new = _rate([before[key] for key in shared]), _rate([after[key] for key in shared])
            regressed = new - old > (1 - KEPT_ACCURACY) * max(0, 1 - old)
            if measure == "token_error_rate":
                # In a cell that passes, other tokens are near-ties or within int8's floors.
                regressed &= any(each.cell.status == "fail" for each in head)
            found.append(Quality(measure=measure, base=old, head=new, items=len(shared), regressed=regressed))
    return found


def _rate(counts: list[tuple[int, int]]) -> float:
    return sum(errors for errors, _ in counts) / max(1, sum(length for _, length in counts))


def _errors(side: Sequence[Sighting], measure: ErrorRate) -> dict[tuple[str, str | None], tuple[int, int]]:
    """Errors and length for each item, from the run in which it did worst."""
    found: dict[tuple[str, str | None], tuple[int, int]] = {}
    for item in (item for each in side if each.measured for item in each.cell.items):
        if counts := _counts(item, measure):
            key = (item_key(item), item.transcript)
            found[key] = max(found.get(key, counts), counts)
    return found


def _counts(item: ItemResult, measure: ErrorRate) -> tuple[int, int] | None:
    if measure == "token_error_rate":
        if item.token_errors is None or item.reference_tokens is None:
            return None
        length = max(1, len(item.reference_tokens))
        return min(item.token_errors, length), length
    errors = item.text_errors
    unit = "word" if measure == "wer" else "character"
    return (errors.errors, errors.length) if errors and errors.unit == unit else None


def forward_calls(base: Sequence[Sighting], head: Sequence[Sighting]) -> ForwardCalls | None:
    """Of the runs that counted calls on the same items, the pair that shows the head worst."""
    counts = []
    for before, after in product(base, head):
        old, new = before.cell.latency, after.cell.latency
        if not (old and new and old.forward_calls and new.forward_calls):
            continue
        same_items = (before.cell.inputs_digest, old.items) == (after.cell.inputs_digest, new.items)
        # A base that failed with other tokens may have stopped early.
        if same_items and (before.cell.status == "pass" or old.tokens == new.tokens):
            rose = new.forward_calls - old.forward_calls > max(0, new.tokens - old.tokens)
            counts.append(ForwardCalls(base=old.forward_calls, head=new.forward_calls, rose=rose))
    return max(counts, key=lambda each: (each.rose, each.head - each.base), default=None)
