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

    penalties_skip_prompt: bool = False  # and so do bans of several tokens
    unseen_prompt: int = 0  # the loop begins after so many of the prompt's tokens, which those do not see
    # Beams are led through the rest of the prompt. It counts in their length, and only the best may end right after it.
    searches_through_prompt: bool = False
    counted_prompt: int = 0  # how many tokens that is, for one item; see `Options.after_prompt`
    patience: float = 1.0  # beams: the search stops once num_beams times this many results have ended
    normalises_last: bool = False  # beams: the processors get logits, and the softmax comes after them
    length_omits_eos: bool = False
    gnmt_length: bool = False  # the length penalty is of (5 + length) / 6
    every_eos_ends: bool = False  # beams: any EOS ahead of the last live beam finishes, and the first to finish stay
    # Beams, as in transformers 4.31: a length counts the prompt, the last step is like any other, and the search
    # goes on while even an ended candidate could improve.
    early_scorer: bool = False
    loose_timestamps: bool = False  # a window may open with text, and speech may end when it starts
    own_defaults: bool = False  # it reads no generation_config.json, which the reference's generate() would
    # A server's sampler.
    penalty_window: int = 0  # the three penalties see only so many of the last tokens, the prompt's too
    presence_penalty: float = 0.0  # without a window, these two see the output alone
    frequency_penalty: float = 0.0
    min_p: float = 0.0
    min_p_first: bool = False  # before top-k and top-p
    temperature_last: bool = False  # after every cut

    def penalised(self, prompt: list[T]) -> list[T]:
        """The part of a prompt that penalties and bans see."""
        return [] if self.penalties_skip_prompt else prompt[self.unseen_prompt :]


_TRANSFORMERS = Dialect()


@dataclass(frozen=True)
class Options:
    """With transformers' defaults. decodebench/cases/options.py checks the values that users write."""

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
        """As Whisper decodes a window again: with one sampled path. At 0, as they are."""
        return replace(self, do_sample=True, temperature=temperature, num_beams=1) if temperature else self

    def after_prompt(self, length: int) -> Options:
        """For one item, whose prompt has this length."""
        if not (self.searches.searches_through_prompt or self.searches.early_scorer):
            return self
        return replace(self, dialect=replace(self.searches, counted_prompt=length - self.searches.unseen_prompt))

    def length_divisor(self, tokens: list[int]) -> float:
        """Of a beam's sum. `tokens` has its EOS, if it came to one."""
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
        """Every beam may end on every EOS id at once, and `num_beams` live ones must still be left."""
        return max(2, 1 + len(self.eos_token_id)) * self.num_beams
