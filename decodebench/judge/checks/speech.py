"""Whisper's well-known failings: loops, and speech that is dropped or invented. One flipped token can start any."""

from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from ...schema import Conditions, Finding, Trace
from ...schema.paths import best
from ...schema.spelling import spell
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence
from ..words import LOOP_TOKENS, is_said_in, longest_loop, missing_runs, quoted, words_of

IN_FP32 = "Run the same target in fp32. If that is right, keep more layers in float"
REPETITION_LOOP = Kind(
    "repetition-loop",
    meaning="A phrase repeats over and over, and does not in the reference",
    cause="Once the model has repeated itself, it scores the next repeat highest.",
    fix=f"{IN_FP32}, or set a compression_ratio_threshold with temperatures to fall back to.",
)
DROPPED_SPEECH = Kind(
    "dropped-speech",
    meaning="A run of words that the reference has is missing",
    cause="An early EOS or a late timestamp passed over speech that the reference, in the same window, transcribes.",
    fix=f"{IN_FP32}.",
)
INVENTED_SPEECH = Kind(
    "invented-speech",
    meaning="A run of words is there that the reference lacks",
    cause="The model went on where the reference, in the same window, ends or hears a pause.",
    fix=f"{IN_FP32}, or set no_speech_threshold and logprob_threshold.",
)
EDGE_S = 0.5


@CHECKS.register
class WholeSpeech(Check):
    """No window loops, drops speech or invents it, unless the reference does in the same window."""

    name, rank = "speech", 140
    kinds = (REPETITION_LOOP, DROPPED_SPEECH, INVENTED_SPEECH)

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        if not conditions.has_prefix or conditions.options.do_sample:
            return None
        findings, notes, applies = [], list[str](), False
        for _, windows in groupby(segments, lambda each: each.item):
            clip = _Clip()
            for window in windows:
                clip.add(window)
            findings += clip.findings
            notes += clip.remarks()
            applies |= clip.compared
        return Outcome(findings, notes=tuple(notes)) if applies else None


class _Clip:
    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.compared = False
        self._item, self._transcript, self._texts = "", list[str](), ["", ""]  # the target's and the reference's
        self._retried: set[int] = set()
        self._shared_loop_s: float | None = None
        self._complete = True

    def add(self, window: Evidence) -> None:
        self._item, trace, reference = window.item, window.trace, window.reference
        if window.window == 0:
            self._transcript = words_of(window.transcript or "")
        if clip := window.decode("clip"):
            self._texts = [clip.text, (window.decode("clip-reference") or clip).text]
            self._retried = {at for at, (own, after) in enumerate(pairwise(clip.windows)) if own.seek == after.seek}
            self._retried |= {len(clip.windows) - 1} if clip.unfollowed else set()
        elif not window.long_form:
            self._texts = [self._texts[0] + trace.text, self._texts[1] + (reference or trace).text]
        self._complete &= _has_ended(window, trace)
        if reference and trace.sequences and trace.pieces and window.window not in self._retried:
            self.compared = True
            found = list(self._loop(window, reference)) or list(self._runs(window, reference))
            place = {"item": window.item, "window": window.window}
            self.findings += [each.model_copy(update=place) for each in found]

    def remarks(self) -> Iterator[str]:
        """Notes on mistakes that the model makes in the reference too."""
        opening = f"item {self._item}: in the reference too, the model"
        if self._shared_loop_s is not None:
            yield f"{opening} loops, from {self._shared_loop_s:.0f} s"
        elif self._transcript and self._complete and self.compared:
            said, (own, expected) = self._transcript, map(words_of, self._texts)
            also_dropped = {at for run in missing_runs(said, expected) for at in run}
            for run in [run for run in missing_runs(said, own) if also_dropped.intersection(run)][:1]:
                yield f"{opening} drops {quoted(said[run.start : run.stop])}"
            invented = (own[run.start : run.stop] for run in missing_runs(own, said))
            for words in [words for words in invented if is_said_in(words, expected)][:1]:
                yield f"{opening} invents {quoted(words)}"

    def _loop(self, window: Evidence, reference: Trace) -> Iterator[Finding]:
        steps, tokens = _text_tokens(window, window.trace)
        loop, period = longest_loop(tokens)
        looped = words_of(spell(tokens[loop.start : loop.stop], window.trace.pieces))
        if len(loop) < LOOP_TOKENS or (looped and " ".join(looped) in " ".join(self._transcript)):
            return
        at_s = window.seconds_at(steps[loop.start])
        if 2 * len(longest_loop(_text_tokens(window, reference)[1])[0]) >= LOOP_TOKENS:
            self._shared_loop_s = (at_s or 0) if self._shared_loop_s is None else self._shared_loop_s
            return
        phrase = spell(tokens[loop.start : loop.start + period], window.trace.pieces)
        message = f"it repeats {phrase[:80]!r} {len(loop) // period} times, and the reference does not"
        yield REPETITION_LOOP.finding(step=steps[loop.start], at_s=at_s, message=message, extent=len(loop))

    def _runs(self, window: Evidence, reference: Trace) -> Iterator[Finding]:
        """Finds dropped and invented words. A transcript, if any, decides, since the reference may be the wrong one."""
        for words in _lacking(window, reference, window.trace):
            if not self._transcript or is_said_in(words, self._transcript):
                yield DROPPED_SPEECH.finding(message=f"it lacks the reference's {quoted(words)}", extent=len(words))
                break
        for words in _lacking(window, window.trace, reference):
            if not is_said_in(words, self._transcript):
                yield INVENTED_SPEECH.finding(message=f"it adds {quoted(words)}", extent=len(words))
                break


def _lacking(window: Evidence, trace: Trace, other: Trace) -> list[list[str]]:
    """Runs of words in `trace` that `other` lacks, within the audio that `other` has covered."""
    tokens, rules = best(trace, window.options), window.long_form
    if rules:
        frames = min(rules.window_frames, (window.frames or 0) - round((window.start_s or 0) / rules.frame_s))
        covered = rules.split(best(other, window.options), 0, frames)[1]
        speech = rules.split(tokens, 0, frames)[0]
        within = [each for each in speech if covered == frames or each.end <= rules.seconds(covered) + EDGE_S]
        tokens = [token for each in within for token in each.tokens if not rules.is_timestamp(token)]
    words = words_of(spell(tokens, trace.pieces))
    runs = missing_runs(words, words_of(other.text))
    return [words[run.start : run.stop] for run in runs if run.stop < len(words) or _has_ended(window, other)]


def _has_ended(window: Evidence, trace: Trace) -> bool:
    """Whether the decode ended before max_new_tokens."""
    return bool(trace.sequences) and len(best(trace, window.options)) < window.options.max_new_tokens


def _text_tokens(window: Evidence, trace: Trace) -> tuple[list[int], list[int]]:
    """The steps of the tokens that are not timestamps, and those tokens."""
    rules, tokens = window.long_form, best(trace, window.options)
    steps = [step for step, token in enumerate(tokens) if not (rules and rules.is_timestamp(token))]
    return steps, [tokens[step] for step in steps]
