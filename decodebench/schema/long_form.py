"""Whisper's sequential long-form loop, without the decoding. It drives the NumPy decoder, and judges other loops.

It follows transformers. other_loops.py has the loops that differ by design.
"""

import zlib
from itertools import pairwise
from typing import Literal

from .record import Record
from .traces import SpeechTokens

Decision = Literal["keep", "retry", "skip"]

FRAMES_A_TIMESTAMP = 2  # the encoder's stride
TOO_HOT_TO_FOLLOW = 0.5  # a window sampled above this (in transformers, at it too) is not the next one's prompt


class LongForm(Record):
    """How whole clips are decoded."""

    first_timestamp: int  # the id of <|0.00|>
    max_initial_timestamp_index: int | None = None
    prev_sot_token_id: int | None = None
    start_token: int
    window_frames: int
    frame_s: float
    context: int
    vocabulary: int
    temperatures: list[float] = [0.0]
    condition_on_prev_tokens: bool = False
    prompt_in_every_window: bool = False  # beside earlier text
    compression_ratio_threshold: float | None = None
    logprob_threshold: float | None = None
    no_speech_threshold: float | None = None
    loop: Literal["transformers", "openai-whisper", "faster-whisper", "whisper.cpp"] = "transformers"
    timestamps: bool = True  # other loops than transformers' also run without
    moved_by: str | None = None  # why the windows are not where their timestamps would put them

    @property
    def needs_confidence(self) -> bool:
        thresholds = self.logprob_threshold is not None or self.no_speech_threshold is not None
        return thresholds or self.keeps_likeliest

    @property
    def keeps_likeliest(self) -> bool:
        """Whether the loop keeps a window's likeliest attempt if all fail. Other loops keep the last."""
        return self.loop == "faster-whisper" and len(self.temperatures) > 1

    @property
    def pads_with_silence(self) -> bool:
        """Whether audio past a clip's end is padded with silence. Other loops pad the log-mel features with zeros."""
        return self.loop in ("transformers", "whisper.cpp")

    def room_after(self, width: int) -> int:
        """How many new tokens fit after `width`. Loops other than transformers' also use the last position's token."""
        return self.context - width + (self.loop != "transformers")

    def is_timestamp(self, token: int) -> bool:
        return token >= self.first_timestamp

    def frames_to(self, timestamp: int) -> int:
        return (timestamp - self.first_timestamp) * FRAMES_A_TIMESTAMP

    def seconds(self, frames: int) -> float:
        return round(frames * self.frame_s, 6)

    def earlier_text(self, prefix: list[int | None] | list[int]) -> list[int]:
        """The tokens of a prefix that precede the start token."""
        before = prefix[: prefix.index(self.start_token)] if self.start_token in prefix else []
        return [token for token in before if token is not None]

    def split(self, tokens: list[int], seek: int, frames: int) -> tuple[list[SpeechTokens], int]:
        """Splits a window's tokens into completed speech. Also returns how many of its `frames` that covers."""
        stamps = list(map(self.is_timestamp, tokens))
        cuts = [at for at in range(1, len(tokens)) if stamps[at - 1] and stamps[at]]

        def speech(start: int, end: int, own: list[int]) -> SpeechTokens:
            return SpeechTokens(start=self.seconds(seek + start), end=self.seconds(seek + end), tokens=own)

        if not cuts:
            last = next(filter(self.is_timestamp, reversed(tokens)), self.first_timestamp)
            return [speech(0, self.frames_to(last) or frames - frames % FRAMES_A_TIMESTAMP, tokens)], frames
        # One timestamp at the end says that the rest is silent. Otherwise the last speech was cut off by the window.
        finished = stamps[-2:] == [False, True]
        parts = [tokens[start:end] for start, end in pairwise([0, *cuts, len(tokens)] if finished else [0, *cuts])]
        times = [(self.frames_to(part[0]), self.frames_to(part[-1])) for part in parts]
        if not finished:
            parts[-1].append(tokens[cuts[-1]])
        heard = [speech(*own, part) for own, part in zip(times, parts, strict=True)]
        return heard, frames if finished or times[-1][1] <= 0 else times[-1][1]


def _exceeds(value: float | None, other: float | None) -> bool:
    return value is not None and other is not None and value > other


class Seeker:
    """Tracks where in a clip the next window starts, and which earlier text it gets as a prompt."""

    def __init__(self, rules: LongForm, frames: int, prompt_ids: list[int]) -> None:
        self._rules, self._frames, self._prompt_ids = rules, frames, prompt_ids
        self.seek = 0
        self.speech: list[SpeechTokens] = []
        self._attempt = 0
        self._follows = rules.condition_on_prev_tokens
        own_text = prompt_ids[1:] if prompt_ids[:1] == [rules.prev_sot_token_id] else prompt_ids
        self._history = [] if rules.prompt_in_every_window else list(own_text)

    @property
    def done(self) -> bool:
        return self.seek >= self._frames

    @property
    def window_frames(self) -> int:
        return min(self._rules.window_frames, self._frames - self.seek)

    @property
    def temperature(self) -> float:
        return self._rules.temperatures[self._attempt]

    @property
    def can_retry(self) -> bool:
        return self._attempt + 1 < len(self._rules.temperatures)

    @property
    def earlier_text(self) -> list[int]:
        rules = self._rules
        if not (self._follows and self._history):
            return self._prompt_ids
        opening = [] if rules.prev_sot_token_id is None else [rules.prev_sot_token_id]
        if rules.prompt_in_every_window and self._prompt_ids:
            opening = self._prompt_ids
        return opening + self._history[-(rules.context // 2 - 1) :]

    def compression_ratio(self, tokens: list[int]) -> float:
        size = (self._rules.vocabulary.bit_length() - 1) // 8 + 1
        packed = b"".join((token % 256**size).to_bytes(size, "little") for token in tokens)
        return len(packed) / len(zlib.compress(packed))

    def decide(self, tokens: list[int], log_probability: float | None, no_speech: float | None) -> Decision:
        """Whether to keep, retry or skip a window. `tokens` includes EOS, and `log_probability` is their mean."""
        rules = self._rules
        unsure = _exceeds(rules.logprob_threshold, log_probability)
        if _exceeds(no_speech, rules.no_speech_threshold) and (unsure or rules.logprob_threshold is None):
            return "skip"
        repetitive = _exceeds(self.compression_ratio(tokens), rules.compression_ratio_threshold)
        return "retry" if unsure or repetitive else "keep"

    def confidence(self, mean_log_probability: float, tokens: list[int], ended: bool) -> float:
        """The value that the loop compares with logprob_threshold."""
        return mean_log_probability

    def advance(self, tokens: list[int], decision: Decision) -> list[SpeechTokens]:
        """Moves to the next attempt or window, given this one's tokens without EOS. Returns the speech that is kept."""
        if decision == "retry" and self.can_retry:
            self._attempt += 1
            return []
        heard, covered = self._rules.split(tokens, self.seek, self.window_frames)
        if decision == "skip":
            heard, covered = [], self.window_frames
        self._history += [token for each in heard for token in self._own_tokens(each)]
        self._follows = self._rules.condition_on_prev_tokens and self.temperature < TOO_HOT_TO_FOLLOW
        self.speech += heard
        self.seek, self._attempt = self.seek + covered, 0
        return heard

    def _own_tokens(self, speech: SpeechTokens) -> list[int]:
        opens_the_next = len(speech.tokens) > 2 and self._rules.is_timestamp(speech.tokens[-2])
        return speech.tokens[:-1] if opens_the_next else speech.tokens
