"""The loop around the windows: where it seeks, what it tells each window, what it keeps, and the times it returns."""

import math
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import groupby, product, zip_longest

from ...schema import Conditions, Finding, LongForm, Replay, SpeechTokens, Trace
from ...schema.long_form import Decision, Seeker
from ...schema.other_loops import seeker_for
from ...schema.paths import best, through_eos
from ...schema.spelling import bytes_of
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence
from .timestamps import BAD_TIMESTAMPS, OVERHANG_S
from .twins import PADDING_SENSITIVE

WRONG_WINDOW = Kind(
    "wrong-window",
    meaning="The long-form loop sought, prompted, kept or skipped a window wrongly",
    cause="Each window may be decoded rightly, but the loop around them is not Whisper's.",
    fix="Go on from the last complete pair of timestamps, give a window the end of the text so far, "
    "and apply the thresholds to each clip of a batch by itself.",
)
RETURNED = {
    "cause": "The windows are right, but their speech is put together wrongly.",
    "fix": "Make a segment of the text between each pair of timestamps, and leave out what the window cut off.",
}
SHIFTED = {
    "cause": "Both of the segment's times are off by as much, as when a window's offset is lost or added twice.",
    "fix": "Add each window's offset to its times, once.",
}
STARTS_WITH_THE_PAUSE = {
    "cause": "The segment starts where the one before it or its window did, and not at its own timestamp, so it takes "
    "in the pause.",
    "fix": "Take a segment's start from the last timestamp before its text.",
}
ONE_TIME = {
    "cause": "The text and one of the times are right, but the other is not that of its timestamp token.",
    "fix": "Take both times from the tokens that were chosen.",
}
IN_A_BATCH = {
    "cause": "The loop mixes up the state of the clips in a batch.",
    "fix": "Keep the seek, the earlier text and the fallback for each clip, also after another clip has ended.",
}
ROUNDING_S = 0.03
DONE = {"keep": "kept", "retry": "decoded again", "skip": "skipped as silent"}


@CHECKS.register
class LongFormLoop(Check):
    """Each window starts, is prompted, and is kept, retried or skipped as the earlier ones and the thresholds say."""

    name, rank = "long-form", 130
    kinds = (WRONG_WINDOW, BAD_TIMESTAMPS, PADDING_SENSITIVE)

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        if not conditions.has_prefix:
            return None
        findings, observable = [], list[bool]()
        for _, windows in groupby(segments, lambda each: each.item):
            first = next(windows)
            if first.long_form is None:
                continue
            clip = _Clip(first.long_form, first)
            for window in (first, *windows) if first.long_form.needs_confidence else ():
                clip.note_replays(window)
            findings += clip.findings()
            observable.append(clip.observable)
        return Outcome(findings, all(observable)) if observable or conditions.long_form else None


@dataclass
class _Clip:
    rules: LongForm
    first: Evidence
    replays: dict[str, Replay] = field(default_factory=dict)
    observable: bool = True

    def note_replays(self, window: Evidence) -> None:
        for replay in (each for trace in window.decodes.get("replayed", ()) for each in trace.replays):
            self.replays[str((window.start_s, replay.prefix, replay.tokens))] = replay.model_copy(update={"rows": []})

    def findings(self) -> list[Finding]:
        calls = self.first.decodes.get("clip", [])
        self.observable &= bool(calls) and not calls[0].error
        for number, call in enumerate(calls):
            if call.unfollowed or self.rules.moved_by:
                self.observable = False
            elif finding := self._fault_in(call):
                message, alone = finding.message, self.first.decode("clip-alone")
                update = {"item": self.first.item, "message": f"when not traced, {message}" if number else message}
                if alone and not alone.error and not self._fault_in(alone):
                    update |= {"kind": PADDING_SENSITIVE.name, "message": f"{message}; alone, the clip is right"}
                    update |= IN_A_BATCH
                return [finding.model_copy(update=update)]
        return []

    def _fault_in(self, call: Trace) -> Finding | None:
        if call.error or not all(window.sequences for window in call.windows):
            return None
        rules, frames = self.rules, self.first.frames or 0
        limit = self.first.options.max_new_tokens
        seeker = seeker_for(rules, frames, self.first.prompt_ids, lambda own: self._words(own, call), limit)
        attempts: list[Trace] = []
        for number, (window, following) in enumerate(zip_longest(call.windows, call.windows[1:])):
            attempts = [*(each for each in attempts if each.seek == window.seek), window]
            taken = self._decision_taken(call, window, following)
            if taken == "skip" and self._looks_kept_too(call, _kept(attempts), following, seeker):
                taken = "skip" if "skip" in self._decisions_due(window, seeker)[0] else "keep"
            problem = self._misplaced(window, seeker) or self._misjudged(window, taken, seeker)
            if problem := problem or self._wrong_one_kept(attempts, seeker):
                return WRONG_WINDOW.finding(window=number, at_s=rules.seconds(seeker.seek), message=problem)
            seeker.advance(best(_kept(attempts), self.first.options), taken)
        # Some loops decode a short clip only once. They must return all its tokens, or have left only padding.
        short, left_s = frames <= rules.window_frames, (self.first.clip_s or 0) - rules.seconds(seeker.seek)
        only_tokens = short and rules.loop == "transformers" and all(each.width is None for each in call.windows)
        if not (seeker.done or only_tokens or (short and left_s <= OVERHANG_S)):
            message = f"it stops at {rules.seconds(seeker.seek):.2f} of {rules.seconds(frames):.2f} s"
            return WRONG_WINDOW.finding(window=len(call.windows) - 1, at_s=rules.seconds(seeker.seek), message=message)
        return self._misreported(call, seeker.speech, only_tokens)

    def _misplaced(self, window: Trace, seeker: Seeker) -> str | None:
        rules, start = self.rules, self.rules.seconds(window.seek or 0)
        if seeker.done:
            return f"it decodes a window at {start:.2f} s, though the clip was done"
        if window.seek != seeker.seek:
            return (
                f"a window starts at {start:.2f} s, where its own timestamps lead to {rules.seconds(seeker.seek):.2f} s"
            )
        if window.temperature != seeker.temperature:
            return f"a window is decoded at a temperature of {window.temperature:g}, and not {seeker.temperature:g}"
        if window.prefix and (told := rules.earlier_text(window.prefix)) != seeker.earlier_text:
            return f"a window is told {len(told)} earlier tokens that are not the {len(seeker.earlier_text)} due"
        return None

    def _decision_taken(self, call: Trace, window: Trace, following: Trace | None) -> Decision:
        if following and following.seek == window.seek:
            return "retry"
        start = self.rules.seconds(window.seek or 0) - ROUNDING_S / 3
        end = self.rules.seconds(following.seek or 0) - ROUNDING_S / 3 if following else math.inf
        heard = any(start <= each.start < end for each in call.segments or ())
        return "keep" if heard or self.rules.no_speech_threshold is None else "skip"

    def _looks_kept_too(self, call: Trace, window: Trace, following: Trace | None, seeker: Seeker) -> bool:
        """Whether the output also fits a kept window, which may have no speech, or speech timed outside it."""
        trial = deepcopy(seeker)
        speech = trial.advance(best(window, self.first.options), "keep")
        returned = all(any(self._is_same(due, found) for found in call.segments or ()) for due in speech)
        return returned and (trial.seek == following.seek if following else trial.done)

    def _misjudged(self, window: Trace, taken: Decision, seeker: Seeker) -> str | None:
        allowed, facts = self._decisions_due(window, seeker)
        if not allowed:
            self.observable = False
            return None
        if not seeker.can_retry:
            allowed = {"keep" if each == "retry" else each for each in allowed}
        due = " or ".join(sorted(DONE[each] for each in allowed))
        return None if taken in allowed else f"a window is {DONE[taken]}, and should be {due}: {facts}"

    def _decisions_due(self, window: Trace, seeker: Seeker) -> tuple[set[Decision], str]:
        """The decisions that the reference's figures allow, within tolerance (empty if unknown), and those figures."""
        rules, tokens = self.rules, through_eos(window.sequences[0], self.first.options)
        facts = f"its compression ratio is {seeker.compression_ratio(tokens):.2f}"
        if not rules.needs_confidence:
            return {seeker.decide(tokens, None, None)}, facts
        if not (figures := self._confidence(window, seeker)):
            return set(), facts
        (sure, silent), slack = figures, self.first.tolerance.worst_regret
        ends = product((sure - slack, sure + slack), (silent * math.exp(-slack), silent * math.exp(slack)))
        facts += f", its mean log-probability {sure:.2f} and its chance of no speech {silent:.2g}"
        return {seeker.decide(tokens, *each) for each in ends}, facts

    def _confidence(self, window: Trace, seeker: Seeker) -> tuple[float, float] | None:
        """The window's mean log-probability and no-speech probability under the reference, if it was replayed."""
        tokens = through_eos(window.sequences[0], self.first.options)
        replay = self.replays.get(str((self.rules.seconds(seeker.seek), window.prefix, tokens)))
        if not replay or replay.mean_log_probability is None or replay.no_speech is None:
            return None
        ended = tokens != best(window, self.first.options)
        return seeker.confidence(replay.mean_log_probability, tokens, ended), replay.no_speech

    def _wrong_one_kept(self, attempts: list[Trace], seeker: Seeker) -> str | None:
        """If all attempts fail, faster-whisper must keep the likeliest, preferring those that are not repetitive."""
        if not self.rules.keeps_likeliest or seeker.can_retry:
            return None
        decisions, limit = self._decisions_due(attempts[-1], seeker)[0], self.rules.compression_ratio_threshold
        varied = [each for each in attempts if limit is None or seeker.compression_ratio(each.sequences[0]) <= limit]
        scored = [(each, figures[0]) for each in varied or attempts if (figures := self._confidence(each, seeker))]
        if not decisions or len(scored) < len(varied or attempts):
            return None
        least = max(sure for _, sure in scored) - 2 * self.first.tolerance.worst_regret
        due = [each for each, sure in scored if sure >= least and "retry" in decisions]
        due += attempts[-1:] if decisions - {"retry"} else []
        temperature = _kept(attempts).temperature
        return None if _kept(attempts) in due else f"the attempt at {temperature:g} is kept, and is not the likeliest"

    def _misreported(self, call: Trace, speech: list[SpeechTokens], only_tokens: bool) -> Finding | None:
        edges = [self.rules.seconds(each.seek or 0) for each in call.windows] + [each.end for each in speech]
        for due, found in zip_longest(speech, call.segments or []):
            if due is None or found is None or not self._is_same(due, found):
                message = f"it returns {_span(found)}, where its tokens give {_span(due)}"
                has_its_text = due and found and self._text(due.tokens) == self._text(found.tokens)
                why = why_mistimed(due, found, edges) if has_its_text else RETURNED
                return BAD_TIMESTAMPS.finding(at_s=(due or found).start, message=message, **why)
        kept = self._text([token for each in speech for token in each.tokens])
        if not only_tokens and self._text(best(call, self.first.options)) != kept:
            return WRONG_WINDOW.finding(message="the tokens that it returns are not those of its segments", **RETURNED)
        return None

    def _is_same(self, due: SpeechTokens, found: SpeechTokens) -> bool:
        # If a window opens with text, whisper.cpp takes the start time from scores, and not from a chosen token.
        guessed = self.rules.loop == "whisper.cpp" and not any(map(self.rules.is_timestamp, found.tokens[:1]))
        starts = abs(due.start - found.start) <= ROUNDING_S or (guessed and self._opens_a_window(due))
        on_time = starts and abs(due.end - found.end) <= ROUNDING_S
        return on_time and self._text(due.tokens) == self._text(found.tokens)

    def _opens_a_window(self, speech: SpeechTokens) -> bool:
        windows = (window for call in self.first.decodes["clip"] for window in call.windows)
        return any(
            window.sequences and window.sequences[0][: len(speech.tokens)] == speech.tokens for window in windows
        )

    def _words(self, tokens: list[int], call: Trace) -> str:
        return b"".join(bytes_of(token, call.pieces) for token in self._text(tokens)).decode(errors="replace")

    def _text(self, tokens: list[int]) -> list[int]:
        """Only the text tokens, since releases differ in which timestamps and special tokens they leave in."""
        end = min(self.first.options.eos_token_id, default=self.rules.first_timestamp)
        return [token for token in tokens if token < end]


def why_mistimed(due: SpeechTokens, found: SpeechTokens, edges: list[float]) -> dict[str, str]:
    """The cause and fix for a segment with wrong times. `edges` are the times of window starts and segment ends."""
    starts_early, ends_early = due.start - found.start, due.end - found.end
    if abs(starts_early - ends_early) <= ROUNDING_S:
        return SHIFTED
    if abs(ends_early) <= ROUNDING_S < starts_early and any(abs(found.start - each) <= ROUNDING_S for each in edges):
        return STARTS_WITH_THE_PAUSE
    return ONE_TIME if min(abs(starts_early), abs(ends_early)) <= ROUNDING_S else RETURNED


def _kept(attempts: list[Trace]) -> Trace:
    return attempts[-1 if attempts[-1].kept_attempt is None else attempts[-1].kept_attempt]


def _span(speech: SpeechTokens | None) -> str:
    return f"{len(speech.tokens)} tokens from {speech.start:.2f} to {speech.end:.2f} s" if speech else "nothing"
