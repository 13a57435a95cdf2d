"""The loop around the windows: where it seeks, what it tells each window, what it keeps, and the times it returns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, product, zip_longest

from ...schema import Conditions, Finding, LongForm, Replay, SpeechTokens, Trace
from ...schema.long_form import Decision, Seeker
from ...schema.paths import best, through_eos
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
    "fix": "Add each window's offset to its times, and leave out the speech that the window cut off.",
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
    probes = ("untraced", "alone", "replayed")

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        if conditions.long_form is None:
            return None
        findings, observable = [], True
        for _, windows in groupby(segments, lambda each: each.item):
            first = next(windows)
            clip = _Clip(conditions.long_form, first)
            for window in (first, *windows) if conditions.long_form.needs_confidence else ():
                clip.note_replays(window)
            findings += clip.findings()
            observable &= clip.observable
        return Outcome(findings, observable)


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
            if finding := self._fault_in(call):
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
        seeker = Seeker(rules, frames, self.first.prompt_ids)
        for number, (window, following) in enumerate(zip_longest(call.windows, call.windows[1:])):
            taken = self._decision_taken(call, window, following)
            if problem := self._misplaced(window, seeker) or self._misjudged(window, taken, seeker):
                return WRONG_WINDOW.finding(window=number, at_s=rules.seconds(seeker.seek), message=problem)
            seeker.advance(best(window, self.first.options), taken)
        # Some loops decode a short clip once. They return all that they have, or else must have left only padding.
        short, left_s = frames <= rules.window_frames, (self.first.clip_s or 0) - rules.seconds(seeker.seek)
        only_tokens = short and all(each.width is None for each in call.windows)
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

    def _misjudged(self, window: Trace, taken: Decision, seeker: Seeker) -> str | None:
        """By the reference's figures for the same tokens, give or take the precision."""
        rules, tokens = self.rules, through_eos(window.sequences[0], self.first.options)
        replay = self.replays.get(str((rules.seconds(seeker.seek), window.prefix, tokens)))
        facts = f"its compression ratio is {rules.compression_ratio(tokens):.2f}"
        allowed = {rules.decide(tokens, None, None)}
        if rules.needs_confidence:
            if not replay or replay.mean_log_probability is None or replay.no_speech is None:
                self.observable = False
                return None
            sure, silent, slack = replay.mean_log_probability, replay.no_speech, self.first.tolerance.worst_regret
            ends = product((sure - slack, sure + slack), (silent * math.exp(-slack), silent * math.exp(slack)))
            allowed = {rules.decide(tokens, *each) for each in ends}
            facts += f", its mean log-probability {sure:.2f} and its chance of no speech {silent:.2g}"
        if not seeker.can_retry:
            allowed = {"keep" if each == "retry" else each for each in allowed}
        due = " or ".join(sorted(DONE[each] for each in allowed))
        return None if taken in allowed else f"a window is {DONE[taken]}, and should be {due}: {facts}"

    def _misreported(self, call: Trace, speech: list[SpeechTokens], only_tokens: bool) -> Finding | None:
        for due, found in zip_longest(speech, call.segments or []):
            if due is None or found is None or not self._is_same(due, found):
                message = f"it returns {_span(found)}, where its tokens give {_span(due)}"
                return BAD_TIMESTAMPS.finding(at_s=(due or found).start, message=message, **RETURNED)
        kept = self._text([token for each in speech for token in each.tokens])
        if not only_tokens and self._text(best(call, self.first.options)) != kept:
            return WRONG_WINDOW.finding(message="the tokens that it returns are not those of its segments", **RETURNED)
        return None

    def _is_same(self, due: SpeechTokens, found: SpeechTokens) -> bool:
        on_time = abs(due.start - found.start) <= ROUNDING_S and abs(due.end - found.end) <= ROUNDING_S
        return on_time and self._text(due.tokens) == self._text(found.tokens)

    def _text(self, tokens: list[int]) -> list[int]:
        """Releases differ in the timestamps and special tokens that they leave in."""
        end = min(self.first.options.eos_token_id, default=self.rules.first_timestamp)
        return [token for token in tokens if token < end]


def _span(speech: SpeechTokens | None) -> str:
    return f"{len(speech.tokens)} tokens from {speech.start:.2f} to {speech.end:.2f} s" if speech else "nothing"
