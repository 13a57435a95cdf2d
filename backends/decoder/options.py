"""The generation options that the NumPy decoder implements and the judge enforces, named as in transformers.

The host loads this file by path, so it imports only the standard library.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

T = TypeVar("T")
_UNSTORED = {"exclude": True}  # pydantic leaves such a field out of the host's evidence


@dataclass(frozen=True)
class Dialect:
    """Where a runtime's search differs from transformers' by design. The reference then searches that way too."""

    penalties_skip_prompt: bool = False  # and so do multi-token bans
    unseen_prompt: int = 0  # how many leading prompt tokens penalties and bans do not see
    # Beams are forced through the rest of the prompt. It counts in their length; only the best may end right after it.
    searches_through_prompt: bool = False
    counted_prompt: int = 0  # the prompt tokens counted in a beam's length, for one item; see `Options.after_prompt`
    patience: float = 1.0  # beams: the search stops once num_beams times this many results have ended
    normalises_last: bool = False  # beams: the processors get logits, and the softmax comes after them
    length_omits_eos: bool = False
    gnmt_length: bool = False  # the length penalty applies to (5 + length) / 6
    every_eos_ends: bool = False  # beams: any EOS ranked above the last live beam finishes; the first to do so stay
    # Beams, as in transformers 4.31: a length counts the prompt, the last step is like any other, and the search
    # goes on while even an ended candidate could improve.
    early_scorer: bool = False
    loose_timestamps: bool = False  # a window may open with text, and speech may end when it starts
    own_defaults: bool = False  # it reads no generation_config.json, which the reference's generate() would
    # A server's sampler.
    penalty_window: int = 0  # the three penalties see only this many recent tokens, including the prompt's
    presence_penalty: float = 0.0  # without a window, this and the next see only the output
    frequency_penalty: float = 0.0
    min_p: float = 0.0
    min_p_first: bool = False  # before top-k and top-p
    temperature_last: bool = False  # after top-k, top-p and min-p

    def penalised(self, prompt: list[T]) -> list[T]:
        """The part of a prompt that penalties and bans see."""
        return [] if self.penalties_skip_prompt else prompt[self.unseen_prompt :]


_TRANSFORMERS = Dialect()


@dataclass(frozen=True)
class Options:
    """Generation options, with transformers' defaults. decodebench/cases/options.py checks users' values."""

    max_new_tokens: int = 20
    eos_token_id: list[int] = field(default_factory=list)
    pad_token_id: int = 0
    min_new_tokens: int = 0
    num_beams: int = 1
    num_return_sequences: int = 1
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    bad_words_ids: list[list[int]] = field(default_factory=list)
    suppress_tokens: list[int] = field(default_factory=list)
    begin_suppress_tokens: list[int] = field(default_factory=list)
    forced_bos_token_id: int | None = None
    forced_eos_token_id: list[int] = field(default_factory=list)
    renormalize_logits: bool = False
    dialect: Dialect | None = None  # set by a target, and never by a suite or a checkpoint
    # Only in a request for Whisper with timestamps, which takes them from the long-form rules.
    first_timestamp: int | None = field(default=None, metadata=_UNSTORED)  # the id of <|0.00|>
    max_initial_timestamp_index: int | None = field(default=None, metadata=_UNSTORED)
    no_speech_token: int | None = field(default=None, metadata=_UNSTORED)

    def __post_init__(self) -> None:
        if isinstance(self.dialect, dict):  # as it comes in a request
            object.__setattr__(self, "dialect", Dialect(**self.dialect))

    @property
    def searches(self) -> Dialect:
        """The dialect in force."""
        return self.dialect or _TRANSFORMERS

    def at_temperature(self, temperature: float) -> Options:
        """The options for Whisper's retry of a window: one sampled path. Unchanged at temperature 0."""
        return replace(self, do_sample=True, temperature=temperature, num_beams=1) if temperature else self

    def after_prompt(self, length: int) -> Options:
        """The options for one item whose prompt has this length, in dialects whose beam length counts the prompt."""
        if not (self.searches.searches_through_prompt or self.searches.early_scorer):
            return self
        return replace(self, dialect=replace(self.searches, counted_prompt=length - self.searches.unseen_prompt))

    def length_divisor(self, tokens: list[int]) -> float:
        """What a beam's summed score is divided by. `tokens` includes EOS if the beam reached one."""
        omitted = self.searches.length_omits_eos and tokens[-1] in self.eos_token_id
        length = max(1, len(tokens) - omitted + self.searches.counted_prompt)
        return float(((5 + length) / 6 if self.searches.gnmt_length else length) ** self.length_penalty)

    @property
    def normalises_first(self) -> bool:
        """Whether the processors get log-probabilities."""
        return self.num_beams > 1 and not self.searches.normalises_last

    @property
    def normalises_last(self) -> bool:
        return self.num_beams > 1 and self.searches.normalises_last

    @property
    def candidates_needed(self) -> int:
        """Candidates to keep a step: enough to leave `num_beams` live ones if every beam ends on every EOS id."""
        return max(2, 1 + len(self.eos_token_id)) * self.num_beams
