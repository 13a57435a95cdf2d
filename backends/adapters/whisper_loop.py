"""Runtimes that take a clip's audio and decode all of it, with a front end and a loop of their own.

We observe their call and never change it. If observing fails, the call goes on, and only its text is judged.
"""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..clock import Clock
from ..errors import CannotWatch, describe
from ..recorder import Recorder
from ..request import Output, Request
from .base import Adapter

CONTEXT = 448


class Clip:
    """One item of a request, and what was observed of the runtime's loop while it decoded that item."""

    def __init__(self, request: Request, item: int, watched: bool, clock: Clock) -> None:
        self.request, self.options, self.clock, self._watched = request, request.options, clock, watched
        self.prompt, self._source = request.prompts[item], request.clips[item]
        self.followed = not request.by_text  # whether its windows are being recorded
        self.lost: str | None = None  # why recording them stopped
        self.unreadable = False
        self.windows: list[dict[str, Any]] = []
        self.recorder: Recorder | None = None  # of the attempt under way
        self.frames = 0  # of the clip, as the loop counts them
        self.features: dict[int, np.ndarray] = {}  # the encoder's input for each window, by first frame
        self.language_features: np.ndarray | None = None  # the encoder's input for language detection

    @property
    def file(self) -> str | None:
        """The clip's audio file, or None if the clip is only part of a file."""
        return self._source["file"]

    def samples(self) -> np.ndarray:
        source = self._source
        return np.fromfile(source["samples"], np.float32, source["length"], offset=4 * source["first"])

    @property
    def language(self) -> str | None:
        """The language code, or None if the loop is to detect it."""
        return None if self.request.detects_language else self.request.generate.get("language", "en").strip("<|>")

    @property
    def earlier_text(self) -> list[int]:
        return self.prompt[1 : self.request.start_token_at]

    @property
    def prompt_text(self) -> str | None:
        """`earlier_text`, if the suite gives it as text."""
        return self._source["prompt"]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wraps code that reads the runtime's internals, which vary by release. An error only stops the recording."""
        try:
            yield
        except Exception as error:
            self.windows, self.unreadable = [], True
            self.lose(f"this release's loop could not be read ({describe(error)})")

    def lose(self, why: str) -> None:
        self.followed, self.recorder, self.lost = False, None, self.lost or why

    def note_window(self, features: np.ndarray) -> int:
        """Stores a window's features and returns its seek, a local variable in openai-whisper and faster-whisper."""
        frame = inspect.currentframe()
        while frame and not {"seek", "content_frames"} <= frame.f_locals.keys():
            frame = frame.f_back
        if frame is None:
            raise LookupError("it keeps no `seek`")
        seek, self.frames = int(frame.f_locals["seek"]), int(frame.f_locals["content_frames"])
        self.features[seek] = features
        return seek

    def with_eos(self, tokens: list[int], prefix: list[int]) -> list[int]:
        """Appends the EOS that these loops omit, unless the tokens reached the length limit."""
        limit = min(self.options.max_new_tokens, CONTEXT + 1 - len(prefix))
        return tokens + self.options.eos_token_id * (len(tokens) < limit)

    def begin(self, prefix: list[int], temperature: float) -> None:
        if self._watched:
            options = self.options.at_temperature(temperature)
            self.recorder = Recorder(replace(self.request, prompts=[prefix], options=options))

    def end(self, tokens: list[int], temperature: float, **facts: Any) -> None:
        """Records a finished attempt at a window. `tokens` includes EOS if the loop reached one."""
        steps = self.recorder.steps[0] if self.recorder else []
        self.windows.append({"sequences": [tokens], "temperature": temperature, "steps": steps, **facts})
        self.recorder = None

    def heard(self) -> dict[str, Any] | None:
        """The features of all its windows, joined into one array that extends to the end of the last."""
        if not self.features:
            return None
        width = max(seek + each.shape[1] for seek, each in self.features.items())
        joined = np.zeros((len(next(iter(self.features.values()))), width), np.float32)
        for seek, each in self.features.items():
            joined[:, seek : seek + each.shape[1]] = each
        return {"frames": self.frames, "features": joined, "language_features": self.language_features}


class WhisperLoop(Adapter):
    _clips: list[Clip] = []  # of the last decode

    def described(self, request: Request) -> dict[str, Any] | None:
        clips = [Clip(request, item, False, Clock()) for item in range(len(request.clips))]
        if any(each.earlier_text or not each.file for each in clips):
            return None
        return {"arguments": request.arguments | {"language": clips[0].language}}

    @abstractmethod
    def transcribe(self, clip: Clip) -> list[dict[str, Any]]:
        """Reports each attempt at a window to `clip`. Returns segments, with start, end, text and tokens."""

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        self._clips = [Clip(request, at, recorder is not None, clock or Clock()) for at in range(len(request.prompts))]
        outputs = [_output(clip, self.transcribe(clip)) for clip in self._clips]
        if recorder and (problem := next((clip.lost for clip in self._clips if clip.unreadable), None)):
            raise CannotWatch(problem)  # the plain call, which reads less, may still show its windows
        return outputs

    def heard(self) -> list[dict[str, Any] | None]:
        return [clip.heard() for clip in self._clips]


def _output(clip: Clip, segments: list[dict[str, Any]]) -> Output:
    if clip.followed and not clip.windows:
        clip.lose("its loop decoded no window")
    tokens = [token for each in segments for token in each["tokens"]]
    return Output([tokens], windows=clip.windows, segments=segments, unfollowed=clip.lost)
