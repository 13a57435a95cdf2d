"""whisper.cpp's whisper_full(), read through its callbacks."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from ..errors import Fault, Unsupported
from ..request import Request
from . import whisper_cpp_api as api
from .whisper_cpp_api import function
from .whisper_loop import Clip, WhisperLoop

FRAME_S = 0.01
SPECIAL = re.compile(r"\[_\w+\]")  # how print_special writes a special token
OF_THE_CONTEXT = api.settable(api.ContextSettings)


class WhisperCpp(WhisperLoop):
    packages = {"_pywhispercpp": "pywhispercpp"}

    def __init__(self, path: str, threads: int, settings: dict[str, Any]) -> None:
        self._path, self._of_the_context = path, {key: settings[key] for key in settings if key in OF_THE_CONTEXT}
        self._settings = {"n_threads": threads} | {key: settings[key] for key in settings if key not in OF_THE_CONTEXT}
        self._load()

    def _load(self) -> None:
        self._context, self._has_drawn = api.load(os.fsencode(self._path), self._of_the_context), False
        if not self._context:
            raise Fault("whisper.cpp refused the file")

    def check(self, request: Request) -> None:
        self._parameters(request)
        if self._has_drawn:  # its generator is seeded as it loads, and a clip must not depend on those before it
            function("free", None, c_void_p)(self._context)
            self._load()

    def transcribe(self, clip: Clip) -> list[dict[str, Any]]:
        parameters, samples = self._parameters(clip.request), clip.samples()
        parameters.language = (clip.language or "auto").encode()
        if clip.earlier_text:
            _give_the_prompt(parameters, clip.earlier_text)
        reader = _Reader(clip, self.number)
        reader.attach(parameters)
        full = function("full", c_int, c_void_p, type(parameters), c_void_p, c_int)
        if code := full(self._context, parameters, samples.ctypes.data, len(samples)):
            raise Fault(f"whisper_full returned {code}")
        reader.finish()
        self._has_drawn |= not clip.followed
        return [self._segment(clip, at) for at in range(self.number("full_n_segments"))]

    def number(self, name: str, *arguments: int, kind: Any = c_int) -> Any:
        return function(name, kind, c_void_p, *[c_int] * len(arguments))(self._context, *arguments)

    def _parameters(self, request: Request) -> Any:
        given = {name: value for name, value in request.arguments.items() if name != "banned"} | self._settings
        parameters = api.default_parameters(beams=given.get("beam_size", 1) != 1)
        api.assign(parameters, given)
        return parameters

    def _segment(self, clip: Clip, at: int) -> dict[str, Any]:
        tokens = (self.number("full_get_token_id", at, each) for each in range(self.number("full_n_tokens", at)))
        text = self.number("full_get_segment_text", at, kind=c_char_p).decode(errors="replace")
        start, end = (self.number(f"full_get_segment_{name}", at, kind=c_int64) * FRAME_S for name in ("t0", "t1"))
        if clip.options.first_timestamp is None:  # it then reads the start from timestamps that it banned
            start = max(start, end - clip.request.window_frames * FRAME_S)
        return {
            "start": start,
            "end": end,
            "text": SPECIAL.sub("", text) if self._settings.get("print_special") else text,
            "tokens": [each for each in tokens if each not in clip.options.eos_token_id],
        }


def _give_the_prompt(parameters: Any, tokens: list[int]) -> None:
    parameters.prompt_tokens, parameters.prompt_n_tokens = (c_int * len(tokens))(*tokens), len(tokens)
    if parameters.n_max_text_ctx == 0:
        if not hasattr(parameters, "carry_initial_prompt"):
            raise Unsupported("this whisper.cpp has no equivalent of a prompt without condition_on_prev_tokens")
        parameters.n_max_text_ctx, parameters.carry_initial_prompt = len(tokens) + 1, True  # room for it alone


class _Reader:
    """Records greedy attempts through callbacks. Its logits filter also applies the workload's suppress_tokens."""

    def __init__(self, clip: Clip, number: Callable[..., int]) -> None:
        self._clip, self._number, self._vocabulary = clip, number, number("n_vocab")
        banned = clip.request.arguments.get("banned", ())
        self._banned = np.array([each for each in banned if each < self._vocabulary], np.int64)
        self._state: int | None = None
        self._tokens: Any = None  # the loop's own array; it writes the next token after the last one shown to us
        self._count = self._segments = 0
        self._scores: np.ndarray | None = None  # a view of the loop's own scores, which its rules then change
        self._encoding = False

    def attach(self, parameters: Any) -> None:
        if self._clip.followed:
            parameters.on_progress = api.OnProgress(self._guarded(self._window_over, None))
            parameters.on_encoder = api.OnEncoder(self._guarded(self._encoder_starts, True))
            parameters.on_computed = api.OnComputed(self._guarded(self._computed, False))
        if self._clip.followed or len(self._banned):
            parameters.on_logits = api.OnLogits(self._guarded(self._filter, None))

    def finish(self) -> None:
        clip = self._clip
        with clip.reading():
            self._window_over(None, self._state)
            clip.frames = self._number("n_len")
            features = api.features_in(self._state, clip.frames) if self._state else None
            clip.features = {} if features is None else {0: features}

    def _guarded(self, callback: Callable[..., None], go_on: bool | None) -> Callable[..., Any]:
        def call(*arguments: Any) -> bool | None:
            with self._clip.reading():
                callback(*arguments)
            return go_on

        return call

    @property
    def _prefix(self) -> list[int]:
        """The first window's prefix. Those of later windows cannot be observed."""
        language = self._number("token_lang", self._number("full_lang_id"))
        return [language if token is None else token for token in self._clip.prompt]

    def _encoder_starts(self, *_: Any) -> None:
        self._encoding = True
        self._clip.clock.encoder_started()

    def _computed(self, *_: Any) -> None:
        """Called after the encoder, and after each step of the decoder."""
        if self._encoding:
            self._encoding = False
            self._clip.clock.encoder_ended()
        self._end_step()

    def _filter(self, context: Any, state: Any, tokens: Any, count: int, logits: Any, _: Any) -> None:
        clip, scores = self._clip, np.ctypeslib.as_array(logits, (1, self._vocabulary))
        if count == 0 and self._tokens is not None:
            self._end_attempt()
            clip.lose("whisper.cpp fell back to the best of several draws")
        if clip.followed:
            self._tokens, self._count = tokens, count
            clip.clock.step()
            clip.clock.forward_calls += 1
            if count == 0:
                clip.begin(self._prefix, 0.0)
        if clip.recorder:
            clip.recorder.begin(np.array([self._prefix + self._ids(count)]), scores)
            self._scores = scores
        scores[0, self._banned] = -np.inf

    def _ids(self, count: int) -> list[int]:
        return [self._tokens[at].id for at in range(count)]

    def _end_step(self) -> None:
        if self._scores is not None and self._clip.recorder:
            self._clip.recorder.stage("whisper_process_logits", self._scores)
            self._clip.recorder.end(self._scores)
        self._scores = None

    def _end_attempt(self) -> list[int]:
        self._end_step()
        tokens, self._tokens = self._ids(self._count + 1), None
        self._clip.end(tokens, 0.0, prefix=None if self._clip.windows else self._prefix)
        return tokens

    def _window_over(self, context: Any, state: Any, *_: Any) -> None:
        self._state, clip = state, self._clip
        if self._tokens is None or not clip.followed:
            return
        has_text = min(self._end_attempt()) < min(clip.options.eos_token_id)
        before, self._segments = self._segments, self._number("full_n_segments")
        if has_text and before == self._segments:
            clip.lose("whisper.cpp skipped a window as silent, by a measure of its own")
