"""Compares error rates and counts of forward calls. Neither has timing noise."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from ..judge.accuracy import rescored_item, scored_against
from ..schema import ItemResult
from .paired_errors import Clip, PairedErrors
from .results import ErrorRate, ForwardCalls, Quality
from .sides import Sighting, item_key

KEPT_ACCURACY = 0.99  # of the base's, as MLPerf asks of an optimised model
RATES: dict[str, ErrorRate] = {"word": "wer", "character": "cer"}


def qualities(base: Sequence[Sighting], head: Sequence[Sighting]) -> list[Quality]:
    """Both sides' error rates, even if their weights differ: only transcripts can expose a bad checkpoint."""
    before, after = decoded(base), decoded(head)
    found = [_transcript_quality(RATES[unit], errors) for unit, errors in paired_clips(before, after).items()]
    old, new = _token_errors(before), _token_errors(after)
    if shared := old.keys() & new.keys():
        was, now = _rate([old[key] for key in shared]), _rate([new[key] for key in shared])
        # In a cell that passes, other tokens are near-ties or within its precision's tolerance.
        regressed = now - was > _margin(was) and any(each.cell.status == "fail" for each in head)
        found.append(Quality(measure="token_error_rate", base=was, head=now, items=len(shared), regressed=regressed))
    return found


def decoded(side: Sequence[Sighting]) -> list[ItemResult]:
    return [item for each in side if each.measured for item in each.cell.items]


def paired_clips(base: Iterable[ItemResult], head: Iterable[ItemResult]) -> dict[str, PairedErrors]:
    """By unit, the clips that both sides decoded, each from the run in which it did worst."""
    heard = defaultdict(list)
    for item in base:
        if item.text_errors:
            heard[item.sound].append(item)
    clips: dict[str, dict[object, Clip]] = {unit: {} for unit in RATES}
    for new in (rescored_item(item) for item in head):
        same_audio = heard[new.sound]
        olds = [old for old in same_audio if old.named_language == new.named_language] or same_audio
        counts = [each for old in olds if (each := _scored_like(old, new).text_errors)]
        if new.text_errors and counts:
            clip = Clip(max(each.errors for each in counts), new.text_errors.errors, new.text_errors.length)
            own, key = clips[new.text_errors.unit], (item_key(new), new.transcript)
            own[key] = max(own.get(key, clip), clip)
    return {unit: PairedErrors(list(own.values())) for unit, own in clips.items() if own}


def _scored_like(old: ItemResult, new: ItemResult) -> ItemResult:
    """Scores a base item against the head's transcript, so that editing one neither hides nor fakes a loss."""
    if (old.transcript, old.named_language) == (new.transcript, new.named_language):
        return rescored_item(old)
    return scored_against(old, new.transcript, new.named_language)


def lost_transcripts(base: Iterable[ItemResult], head: Iterable[ItemResult]) -> list[str]:
    """The ids of the head's clips that have no error count, though they had one on the base."""
    counted = {item.sound for item in base if item.text_errors}
    return list(dict.fromkeys(item.id for item in head if item.sound in counted and not item.text_errors))


def _transcript_quality(measure: ErrorRate, errors: PairedErrors) -> Quality:
    margin = _margin(errors.before)
    doubled = errors.after >= 2 * errors.before and errors.surely_exceeds(0)  # a low rate can, within the margin
    regressed = doubled or errors.surely_exceeds(margin)
    return Quality(
        measure=measure,
        base=errors.before,
        head=errors.after,
        items=len(errors.clips),
        regressed=regressed,
        interval=errors.interval,
        clips_needed=None if regressed else errors.clips_needed(margin),
    )


def _margin(base_rate: float) -> float:
    return (1 - KEPT_ACCURACY) * max(0, 1 - base_rate)


def _rate(counts: list[tuple[int, int]]) -> float:
    return sum(errors for errors, _ in counts) / max(1, sum(length for _, length in counts))


def _token_errors(items: Iterable[ItemResult]) -> dict[str, tuple[int, int]]:
    """Errors and length for each item, from the run in which it did worst."""
    found: dict[str, tuple[int, int]] = {}
    for item in items:
        if item.token_errors is not None and item.reference_tokens is not None:
            length = max(1, len(item.reference_tokens))
            counts = min(item.token_errors, length), length
            found[item_key(item)] = max(found.get(item_key(item), counts), counts)
    return found


def forward_calls(base: Sequence[Sighting], head: Sequence[Sighting]) -> ForwardCalls | None:
    """Both sides' forward calls on the same items, from the pair of runs worst for the head."""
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
