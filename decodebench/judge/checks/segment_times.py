"""The times of a clip's segments, where there are no timestamp tokens to replay."""

from itertools import pairwise
from statistics import median

from ...schema import SpeechTokens, Trace
from ..base import CHECKS, UNOBSERVABLE, Check, Outcome
from ..evidence import Evidence
from ..hearing import WINDOW_S, is_untimed, matches, spoken_words
from .timestamps import BAD_TIMESTAMPS

ADVICE = {
    "cause": "The program puts the model's times together wrongly.",
    "fix": "Give times in seconds from the start of the clip, with each window's offset and any silence that was cut.",
}
SLACK_S = 2.0  # on a short clip, the model often rounds its last time up to this
MOST_FAR_SHARE, FEWEST_WORDS = 0.25, 5


@CHECKS.register
class SegmentTimes(Check):
    """Segments that cannot be replayed are in order, inside the clip, and near the reference's for the same words."""

    name, rank = "segment-times", 146
    kinds = (BAD_TIMESTAMPS,)
    needs_tokens = False

    def judge(self, evidence: Evidence) -> Outcome | None:
        if not evidence.conditions.by_text:
            return None
        calls = [each.segments for each in evidence.decodes.get("untraced", ()) if each.segments is not None]
        if not calls:
            return UNOBSERVABLE
        reference = evidence.reference or Trace()
        problems = (
            _out_of_order(segments) or _misplaced(segments, reference.segments or [], evidence.clip_s or 0)
            for segments in calls
        )
        problem = next(filter(None, problems), None)
        return Outcome([BAD_TIMESTAMPS.finding(message=problem, **ADVICE)] if problem else [])


def _out_of_order(segments: list[SpeechTokens]) -> str | None:
    for each in segments:
        if not 0 <= each.start <= each.end:
            return f"a segment runs from {each.start:.2f} to {each.end:.2f} s"
    for earlier, later in pairwise(segments):
        if later.start < earlier.start:
            return f"time goes back from {earlier.start:.2f} to {later.start:.2f} s"
    return None


def _misplaced(segments: list[SpeechTokens], expected: list[SpeechTokens], clip_s: float) -> str | None:
    """Describes mistimed segments. Compares only words that the reference has too: a lost model gives any time."""
    if late := next((each for each in segments if each.end > clip_s + WINDOW_S), None):
        return f"a segment ends at {late.end:.2f} s, and the clip at {clip_s:.2f} s"
    (words, places), (expected_words, expected_places) = map(_by_word, (segments, expected))
    pairs = [(places[at], expected_places[other]) for at, other in matches(words, expected_words).items()]
    far = [shift for own, other in pairs if abs(shift := _apart(own, other)) > SLACK_S]
    if len(far) >= FEWEST_WORDS and len(far) > MOST_FAR_SHARE * len(pairs):
        return f"{len(far)} of {len(pairs)} words lie {median(far):+.1f} s from where the reference has them"
    past = [own.end for own, other in pairs if own.end > max(clip_s, other.end) + SLACK_S and not is_untimed(own)]
    if len(past) >= FEWEST_WORDS:
        return f"a segment ends at {max(past):.2f} s, and the clip at {clip_s:.2f} s"
    return None


def _by_word(segments: list[SpeechTokens]) -> tuple[list[str], list[SpeechTokens]]:
    """The words, and the segment of each."""
    pairs = [(word, each) for each in segments for word in spoken_words(each.text)]
    return [word for word, _ in pairs], [each for _, each in pairs]


def _apart(own: SpeechTokens, other: SpeechTokens) -> float:
    """The seconds between two segments: 0 if they overlap, and negative if the first is earlier."""
    return max(own.start - other.end, 0) + min(own.end - other.start, 0)
