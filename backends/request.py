"""What the host asks a worker to decode, and what comes back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .decoder.options import Options


@dataclass(frozen=True)
class Request:
    """One batch of items that share their options."""

    family: str  # "whisper", "opt", or "causal" for any other decoder-only model
    prompts: list[list[Any]]  # ids, or Whisper's forced prefix, where None is a language still to detect
    options: Options  # the rules in force: the checkpoint's defaults with the workload's on top
    generate: dict[str, Any]  # the workload's own options, with its limits as counts of new tokens
    other_options: list[str] = field(default_factory=list)  # in force, but not among `options`
    features: np.ndarray | None = None  # Whisper: [items, mel bins, frames]
    encoded: list[np.ndarray] | None = None  # Whisper's encoder output, if another worker made it
    language_ids: list[int] = field(default_factory=list)
    feed: str = "ids"
    attention_mask: bool = True
    seed: int = 0
    given: list[dict[str, Any]] = field(default_factory=list)  # each item as families/as_given.py has it
    fields: dict[str, str] = field(default_factory=dict)  # the options that an engine is given, and by what name
    # These three are for a server.
    concurrency: int = 1
    shows_scores: bool = False  # its log-probabilities are those that it chooses by
    way: str = "whole"  # or "streamed"; or "timed", which is streamed, uncached and asks for nothing more
    # max_length and min_length as written. For a library they go on top of `generate`, and None removes a count.
    lengths: dict[str, int | None] = field(default_factory=dict)
    # The rest is for Whisper with timestamps. A request is then for one window, or for whole clips.
    whole_clips: bool = False
    frames: list[int] | None = None  # how many of each item's features are not padding
    window_frames: int = 0
    long_form: dict[str, Any] = field(default_factory=dict)  # the loop's rules in force, for whole clips
    with_confidence: bool = False  # the thresholds need `mean_log_probability` and `no_speech`
    language_features: np.ndarray | None = None  # to detect the language from, if not `features`
    # For a runtime that takes audio, in place of `features`. families/requests.py gives a clip's keys.
    clips: list[dict[str, Any]] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)  # the workload's options, in that runtime's words
    by_text: bool = False  # its windows are not wanted

    @classmethod
    def parse(cls, message: dict[str, Any]) -> Request:
        return cls(**{**message, "options": Options(**message["options"])})

    @property
    def width(self) -> int:
        return max(map(len, self.prompts))

    @property
    def detects_language(self) -> bool:
        return None in self.prompts[0]

    @property
    def is_long(self) -> bool:
        return self.whole_clips and max(self.frames or [0]) > self.window_frames

    @property
    def start_token_at(self) -> int:
        """In Whisper's prefix, where any earlier text comes first."""
        return len(self.generate.get("prompt_ids", ()))

    def padded(self, width: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Left-padded ids and their attention mask, each [items, width]."""
        width = width or self.width
        ids = np.full((len(self.prompts), width), self.options.pad_token_id, np.int64)
        mask = np.zeros_like(ids)
        for row, prompt in enumerate(self.prompts):
            ids[row, width - len(prompt) :] = prompt
            mask[row, width - len(prompt) :] = 1
        return ids, mask


@dataclass(frozen=True)
class Output:
    """One item's results, best first."""

    sequences: list[list[int]]  # all that follows the prompt or prefix, EOS and padding included
    scores: list[float] | None = None
    prefix: list[int] | None = None  # Whisper's prefix as the target really produced it
    baked_limit: int | None = None  # the length limit of a file that has its own
    max_length_given: int | None = None  # to the runtime, by the loop around it
    scores_asked: list[str] = field(default_factory=list)  # of a library, by the names in its result
    token_scores: list[list[float | None]] | None = None  # what it returned for each token of each sequence
    unconfirmed_options: list[str] = field(default_factory=list)  # that a loop of its own may have passed over
    mean_log_probability: float | None = None
    no_speech: float | None = None
    token_times: list[float] | None = None  # in seconds, for each token of the best sequence
    # Of a whole clip. docs/plugins.md gives the keys of both.
    windows: list[dict[str, Any]] = field(default_factory=list)
    segments: list[dict[str, Any]] | None = None
    bad_output: bool = False  # an application gave neither text nor tokens, and `text` says what it gave
    text: str = ""  # in place of `sequences`, from a target that shows no tokens
    unfollowed: str | None = None  # why `windows` are not all that its loop decoded
    streamed: bool = False
    prompt_ids: list[int] | None = None  # that a server made of what it was given; or else only their count
    prompt_tokens: int | None = None


def split_prefix(sequence: list[int], request: Request) -> tuple[list[int] | None, list[int]]:
    """Whisper's prefix, if the sequence has it (releases differ), and what follows."""
    if sequence[:1] != request.prompts[0][:1]:
        return None, sequence
    return sequence[: request.width], sequence[request.width :]
