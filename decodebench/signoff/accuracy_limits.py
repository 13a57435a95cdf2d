"""Holds a cell's items to the limits on token accuracy and on errors against transcripts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ..compare.paired_errors import ROUNDING, Clip, PairedErrors
from ..compare.quality import lost_transcripts, paired_clips
from ..judge.accuracy import error_interval, error_rate, rescored_item
from ..schema import ItemResult
from ..schema.cells import Normaliser
from ..support.text import counted, listed, percent, points
from .readings import Reading

RATES = {"word": "WER", "character": "CER"}
NO_TRANSCRIPTS = "the clips have no transcripts"


def token_accuracy(items: list[ItemResult], bound: float) -> list[Reading]:
    compared = [(each.token_accuracy, max(1, len(each.reference_tokens or ()))) for each in items]
    weighed = [(accuracy, length) for accuracy, length in compared if accuracy is not None]
    if not weighed:
        return [Reading("unapplied", "nothing could be compared with the reference")]
    value = sum(accuracy * length for accuracy, length in weighed) / sum(length for _, length in weighed)
    detail = f"token accuracy is {value:.2%} over {counted(len(weighed), 'item')}; the floor is {bound * 100:g}%"
    reading = Reading("broken", detail, exceeded=True) if value < bound - ROUNDING else Reading("met", detail)
    return _with_left_out([reading], len(items) - len(weighed), "a reference")


def error_rates(items: list[ItemResult], bound: float) -> list[Reading]:
    readings = _with_identities(partial(_error_rates, items, bound))
    left_out = sum(item.text_errors is None for item in items)
    return _with_left_out(readings, left_out, "a transcript") or [Reading("unapplied", NO_TRANSCRIPTS)]


def word_accuracy(items: list[ItemResult], bound: float) -> list[Reading]:
    both = [item for item in items if item.text_errors and item.reference_text_errors]
    if not both:
        transcribed = any(item.text_errors for item in items)
        return [Reading("unapplied", "the reference has no transcript to match" if transcribed else NO_TRANSCRIPTS)]
    readings = _with_identities(partial(_word_accuracy, both, bound))
    return _with_left_out(readings, len(items) - len(both), "a transcript or a reference")


def error_increase(base: list[ItemResult], items: list[ItemResult], bound: float, every_clip: bool) -> list[Reading]:
    """`every_clip` says whether `items` are all the cell's, rather than those of some languages."""
    readings = _with_identities(partial(_error_increase, base, items, bound))
    if ids := lost_transcripts(base, items):
        detail = f"clips that had a transcript on the base are held to none: {listed(ids)}"
        return [*readings, Reading("unapplied", detail, lost=True, fix="Restore the transcripts.")]
    if readings:
        return readings
    detail = "the base decoded none of these clips" if any(item.text_errors for item in items) else NO_TRANSCRIPTS
    languages = {item.named_language for item in items}
    if any(item.text_errors for item in base if every_clip or item.named_language in languages):
        return [Reading("unapplied", detail, lost=True, fix="Keep some of the base's clips, with their transcripts.")]
    return [Reading("unapplied", detail)]


def _with_identities(read: Callable[[Normaliser], Iterator[Reading]]) -> list[Reading]:
    """A reading's identity is its figure in words. Waivers from before Whisper's normalisers name the plain figure."""
    readings = list(read("whisper"))
    if not any(each.exceeded for each in readings):
        return readings
    former = [each for each in read("plain") if each.exceeded]
    return [
        replace(
            each,
            identity=["whisper", each.identity],
            former_identities=tuple(str(old.identity) for old in former if old.unit == each.unit),
        )
        for each in readings
    ]


def _error_rates(items: list[ItemResult], bound: float, normaliser: Normaliser) -> Iterator[Reading]:
    counts = [rescored_item(item, normaliser).text_errors for item in items]
    for unit, name in RATES.items():
        if (rate := error_rate(counts, unit)) is not None:
            figure, limit = f"{name} is {rate:.2%}", f"the limit is {bound * 100:g}%"
            interval = error_interval(counts, unit)
            spread = f" ({' to '.join(map(percent, interval))})" if interval else ""
            over = rate > bound + ROUNDING
            detail, identity = f"{figure}{spread}; {limit}", f"{figure}; {limit}"
            yield Reading("broken" if over else "met", detail, identity, unit=unit, exceeded=over)


def _word_accuracy(items: list[ItemResult], bound: float, normaliser: Normaliser) -> Iterator[Reading]:
    scored = (rescored_item(item, normaliser) for item in items)
    counts = [(item.reference_text_errors, item.text_errors) for item in scored]
    for unit in RATES:
        clips = [Clip(fp32.errors, own.errors, own.length) for fp32, own in counts if fp32 and own and own.unit == unit]
        errors = PairedErrors(clips)
        if errors.before >= 1:
            yield Reading("unapplied", f"fp32 itself has no {unit} accuracy to keep")
        elif clips:
            accuracy, expected = max(0.0, 1 - errors.after), 1 - errors.before
            figure = (
                f"{unit} accuracy is {accuracy:.2%} to fp32's {expected:.2%}; it must keep {bound * 100:g}% of that"
            )
            # Insertions can take the error rate past 100%, and a floor of nothing is kept even then.
            yield _paired(errors, (1 - bound) * expected if bound else errors.after, unit, figure)


def _error_increase(
    base: list[ItemResult], items: list[ItemResult], bound: float, normaliser: Normaliser
) -> Iterator[Reading]:
    allowed = f"it may rise by {bound * 100:g} points" if bound else "it must not rise"
    for unit, errors in paired_clips(base, items, normaliser).items():
        change = f"{RATES[unit]} went from the base's {errors.before:.2%} to {errors.after:.2%}"
        yield _paired(errors, bound, unit, f"{change} over {counted(len(errors.clips), 'clip')}; {allowed}")


def _paired(errors: PairedErrors, margin: float, unit: str, figure: str) -> Reading:
    detail = figure
    if errors.interval and any(errors.interval):
        detail += f" (errors changed by {points(errors.interval)})"
    if needed := errors.clips_needed(margin):
        fix = f"Add clips: about {needed:,} like these would tell, and there are {len(errors.clips):,}."
        return Reading("inconclusive", detail, figure, unit=unit, exceeded=True, fix=fix)
    over = errors.exceeds(margin)
    return Reading("broken" if over else "met", detail, figure, unit=unit, exceeded=over)


def _with_left_out(readings: list[Reading], count: int, lacking: str) -> list[Reading]:
    """Readings that cover only some of the items are followed by one for the `count` others."""
    if readings and count:
        return [*readings, Reading("unapplied", f"{counted(count, 'item')} without {lacking}")]
    return readings
