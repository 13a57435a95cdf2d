"""Checks a cell's items against the limits on token accuracy and on transcript errors."""

from ..compare.paired_errors import ROUNDING, Clip, PairedErrors
from ..compare.quality import lost_transcripts, paired_clips
from ..judge.accuracy import error_interval, error_rate, rescored_item
from ..schema import ItemResult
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
    reading = Reading("broken" if value < bound - ROUNDING else "met", detail, 1 - value)
    return _with_left_out([reading], len(items) - len(weighed), "a reference")


def error_rates(items: list[ItemResult], bound: float) -> list[Reading]:
    counts, readings = [rescored_item(item).text_errors for item in items], []
    for unit, name in RATES.items():
        if (rate := error_rate(counts, unit)) is not None:
            interval = error_interval(counts, unit)
            spread = f" ({' to '.join(map(percent, interval))})" if interval else ""
            detail = f"{name} is {rate:.2%}{spread}; the limit is {bound * 100:g}%"
            readings.append(Reading("broken" if rate > bound + ROUNDING else "met", detail, rate))
    return _with_left_out(readings, counts.count(None), "a transcript") or [Reading("unapplied", NO_TRANSCRIPTS)]


def word_accuracy(items: list[ItemResult], bound: float) -> list[Reading]:
    counts = [(item.reference_text_errors, item.text_errors) for item in map(rescored_item, items)]
    both = [(fp32, own) for fp32, own in counts if fp32 and own]
    if not both:
        transcribed = any(item.text_errors for item in items)
        return [Reading("unapplied", "the reference has no transcript to match" if transcribed else NO_TRANSCRIPTS)]
    readings = []
    for unit in dict.fromkeys(own.unit for _, own in both):
        errors = PairedErrors([Clip(fp32.errors, own.errors, own.length) for fp32, own in both if own.unit == unit])
        accuracy, expected = max(0.0, 1 - errors.after), 1 - errors.before
        detail = f"{unit} accuracy is {accuracy:.2%} to fp32's {expected:.2%}; it must keep {bound * 100:g}% of that"
        if expected <= 0:
            readings.append(Reading("unapplied", f"fp32 itself has no {unit} accuracy to keep"))
        else:  # insertions can take the error rate past 100%, and a floor of zero is met even then
            readings.append(_paired(errors, (1 - bound) * expected if bound else errors.after, detail))
    return _with_left_out(readings, len(items) - len(both), "a transcript or a reference")


def error_increase(base: list[ItemResult], items: list[ItemResult], bound: float, every_clip: bool) -> list[Reading]:
    """Checks the rise in errors since the base. `every_clip` is False if `items` are only some languages' clips."""
    allowed, readings = f"it may rise by {bound * 100:g} points" if bound else "it must not rise", []
    for unit, errors in paired_clips(base, items).items():
        change = f"{RATES[unit]} went from the base's {errors.before:.2%} to {errors.after:.2%}"
        readings.append(_paired(errors, bound, f"{change} over {counted(len(errors.clips), 'clip')}; {allowed}"))
    languages = {item.named_language for item in items}
    if ids := lost_transcripts(base, items):
        detail = f"clips that had a transcript on the base have none now: {listed(ids)}"
        readings.append(Reading("inconclusive", detail, fix="Restore the transcripts."))
    elif not readings and any(item.text_errors for item in base if every_clip or item.named_language in languages):
        fix = "Keep some of the base's clips, with their transcripts."
        readings.append(Reading("inconclusive", "the base decoded none of these clips", fix=fix))
    return readings or [Reading("unapplied", NO_TRANSCRIPTS)]


def _paired(errors: PairedErrors, margin: float, detail: str) -> Reading:
    if errors.interval and any(errors.interval):
        detail += f" (errors changed by {points(errors.interval)})"
    if needed := errors.clips_needed(margin):
        fix = f"Add clips: about {needed:,} like these would tell, and there are {len(errors.clips):,}."
        return Reading("inconclusive", detail, errors.rise, fix)
    return Reading("broken" if errors.exceeds(margin) else "met", detail, errors.rise)


def _with_left_out(readings: list[Reading], count: int, lacking: str) -> list[Reading]:
    """Appends an "unapplied" reading for the `count` items that the readings do not cover."""
    if readings and count:
        return [*readings, Reading("unapplied", f"{counted(count, 'item')} without {lacking}")]
    return readings
