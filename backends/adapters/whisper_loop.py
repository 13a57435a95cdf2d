"""Runtimes with a Whisper loop of their own, which takes one clip at a time. The host has refused what they lack."""

from __future__ import annotations

from abc import abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..clock import Clock
from ..errors import CannotMeasure, Fault, Unsupported
from ..recorder import Recorder
from ..request import Output, Request
from .base import Adapter

CONTEXT = 448
TIMESTAMP_S = 0.02
WINDOW_S = 30.0
OF_ONE_WINDOW = ("sequences", "scores", "prefix", "max_length_given")


class OneWindowDone(CannotMeasure):
    """Ends the loop, where a request without timestamps is for one window."""


class Clip:
    """One item of a request, and the windows that a loop decodes of it."""

    def __init__(self, request: Request, item: int, recorder: Recorder | None, clock: Clock) -> None:
        assert request.features is not None
        self.request, self.options, self.clock = request, request.options, clock
        self.prompt, self.tracing = request.prompts[item], recorder is not None
        self.along = recorder.along[item : item + 1] if recorder and recorder.along is not None else None
        self.features = request.features[item][:, : request.frames[item] if request.frames else None]
        self.windows: list[dict[str, Any]] = []
        self.recorder: Recorder | None = None  # of the attempt under way
        self.seek = 0

    @property
    def timestamps(self) -> bool:
        return self.options.first_timestamp is not None

    @property
    def language(self) -> str | None:
        """None is for the loop to detect."""
        return None if self.request.detects_language else self.request.generate.get("language", "en").strip("<|>")

    @property
    def task(self) -> str:
        return str(self.request.generate.get("task", "transcribe"))

    @property
    def earlier_text(self) -> list[int]:
        return self.prompt[1 : self.request.start_token_at]

    @property
    def temperatures(self) -> list[float]:
        usual = self.options.temperature if self.options.do_sample else 0.0
        return [float(each) for each in np.atleast_1d(self.request.generate.get("temperature", usual))]

    @property
    def latest_start_s(self) -> float:
        index = self.options.max_initial_timestamp_index
        return WINDOW_S if index is None else index * TIMESTAMP_S

    def rule(self, name: str) -> Any:
        """An option of the long-form loop."""
        return self.request.long_form.get(name)

    def openai_arguments(self) -> dict[str, Any]:
        """Those of transcribe() that faster-whisper names as openai-whisper does."""
        return {
            "language": self.language,
            "task": self.task,
            "suppress_tokens": list(self.options.suppress_tokens),
            "suppress_blank": bool(self.options.begin_suppress_tokens),
            "temperature": self.temperatures,
            "without_timestamps": not self.timestamps,
            "max_initial_timestamp": self.latest_start_s,
            "condition_on_previous_text": bool(self.rule("condition_on_prev_tokens")),
            "compression_ratio_threshold": self.rule("compression_ratio_threshold"),
            "no_speech_threshold": self.rule("no_speech_threshold"),
        }

    def padded_features(self, frames: int) -> np.ndarray:
        """With the frames that a loop's own front end would add, and the loop leaves out."""
        return np.ascontiguousarray(np.pad(self.features, [(0, 0), (0, frames)]))

    def limit_after(self, prefix: list[int]) -> int:
        return min(self.options.max_new_tokens, CONTEXT - len(prefix))

    def begin(self, prefix: list[int], temperature: float) -> None:
        if self.tracing:
            options = self.options.at_temperature(temperature)
            self.recorder = Recorder(replace(self.request, prompts=[prefix], options=options), self.along)

    def end(self, tokens: list[int], temperature: float, **facts: Any) -> None:
        """`tokens` has its EOS, if the loop came to one."""
        steps = self.recorder.steps[0] if self.recorder else []
        self.windows.append({"sequences": [tokens], "temperature": temperature, "steps": steps, **facts})
        self.recorder = None


class WhisperLoop(Adapter):
    steerable = False  # its tokens can be forced, through a recorder's `along`

    @abstractmethod
    def transcribe(self, clip: Clip) -> list[dict[str, Any]]:
        """Tells the clip of each attempt at a window, and returns the segments."""

    def check(self, request: Request) -> None:
        if request.options.first_timestamp is not None and not request.whole_clips:
            raise Unsupported("this loop gives timestamps for whole clips only")

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        if recorder and recorder.along is not None and not self.steerable:
            return [Output([]) for _ in request.prompts]
        outputs = []
        for item in range(len(request.prompts)):
            clip, segments = Clip(request, item, recorder, clock or Clock()), []
            with suppress(OneWindowDone):
                segments = self.transcribe(clip)
            if not clip.windows:
                raise Fault("the loop returned without decoding a window")
            if request.whole_clips:
                tokens = [token for each in segments for token in each["tokens"]]
                outputs.append(Output([tokens], windows=clip.windows, segments=segments))
                continue
            window = clip.windows[0]
            outputs.append(Output(**{key: window.get(key) for key in OF_ONE_WINDOW}))  # type: ignore[arg-type]
            if recorder:
                recorder.steps[item] = window["steps"]
        return outputs
