"""whisper.cpp's whisper_full(), watched through its callbacks. Its front end is not run."""

from __future__ import annotations

import os
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from ..errors import CannotMeasure, Fault, Unsupported, describe
from . import whisper_cpp_api as api
from .whisper_cpp_api import function
from .whisper_loop import Clip, WhisperLoop

FRAME_S = 0.01
NEVER = 2.0  # as a chance of no speech


class WhisperCpp(WhisperLoop):
    packages = {"_pywhispercpp": "pywhispercpp"}

    def __init__(self, path: str, threads: int, flash_attention: bool | None) -> None:
        self._threads = threads
        settings = function("context_default_params", api.ContextSettings)()
        if flash_attention is not None:
            settings.flash_attn = flash_attention
        load = function("init_from_file_with_params", c_void_p, c_char_p, api.ContextSettings)
        self._context = load(os.fsencode(path), settings)
        if not self._context:
            raise Fault("whisper.cpp refused the file")

    def transcribe(self, clip: Clip) -> list[dict[str, Any]]:
        features, settings = np.ascontiguousarray(clip.features, np.float32), self._settings(clip)
        set_mel = function("set_mel", c_int, c_void_p, c_void_p, c_int, c_int)
        if set_mel(self._context, features.ctypes.data, features.shape[1], features.shape[0]):
            raise Fault(f"whisper.cpp refused features of {len(features)} mel bins")
        watcher = _Watcher(clip, self._number("n_vocab"), self._language)
        watcher.attach(settings)
        code = function("full", c_int, c_void_p, type(settings), c_void_p, c_int)(self._context, settings, None, 0)
        if watcher.error:
            raise CannotMeasure(f"decodebench's own hook failed: {describe(watcher.error)}") from watcher.error
        if code:
            raise Fault(f"whisper_full returned {code}")
        return [self._segment(clip, at) for at in range(self._number("full_n_segments"))]

    def _number(self, name: str, *arguments: int, kind: Any = c_int) -> int:
        return int(function(name, kind, c_void_p, *[c_int] * len(arguments))(self._context, *arguments))

    def _language(self) -> int:
        return self._number("token_lang", self._number("full_lang_id"))

    def _segment(self, clip: Clip, at: int) -> dict[str, Any]:
        tokens = (self._number("full_get_token_id", at, each) for each in range(self._number("full_n_tokens", at)))
        start, end = (self._number(f"full_get_segment_{name}", at, kind=c_int64) * FRAME_S for name in ("t0", "t1"))
        return {
            "start": start,
            "end": end,
            "tokens": [each for each in tokens if each not in clip.options.eos_token_id],
        }

    def _settings(self, clip: Clip) -> Any:
        settings, earlier = api.default_settings(), clip.earlier_text
        settings.n_threads, settings.print_progress, settings.no_context = self._threads, False, True
        settings.language, settings.translate = (clip.language or "auto").encode(), clip.task == "translate"
        settings.no_timestamps = not clip.timestamps
        settings.max_initial_ts = max(clip.latest_start_s, 1e-3)  # 0 would lift the limit
        settings.suppress_blank, settings.suppress_nst = bool(clip.options.begin_suppress_tokens), False
        settings.temperature, settings.temperature_inc, settings.best_of = clip.temperatures[0], 0, 1
        settings.no_speech_thold = NEVER
        if earlier:
            settings.prompt_tokens, settings.prompt_n_tokens = (c_int * len(earlier))(*earlier), len(earlier)
        if clip.timestamps and not clip.rule("condition_on_prev_tokens"):
            settings.n_max_text_ctx = len(earlier) + 1 if earlier else 0  # room for the prompt alone
            if earlier and not hasattr(settings, "carry_initial_prompt"):
                raise Unsupported("this whisper.cpp has no equivalent of a prompt without condition_on_prev_tokens")
            settings.carry_initial_prompt = bool(earlier)
        return settings


class _Watcher:
    """Also bans suppress_tokens and ends at max_new_tokens: the logits filter is whisper.cpp's way to do both."""

    def __init__(self, clip: Clip, vocabulary: int, language: Callable[[], int]) -> None:
        self._clip, self._vocabulary, self._language = clip, vocabulary, language
        self._banned = np.array([each for each in clip.options.suppress_tokens if each < vocabulary], np.int64)
        self._tokens: Any = None  # the loop's own array, where the next token is put after the last that was shown
        self._count = 0
        self._scores: np.ndarray | None = None  # the loop's own, which its rules go on to change
        self._encoding = False
        self.error: Exception | None = None

    def attach(self, settings: Any) -> None:
        settings.on_progress = api.OnProgress(self._guarded(self._window_over, None))
        settings.on_encoder = api.OnEncoder(self._guarded(self._encoder_starts, True))
        settings.on_computed = api.OnComputed(self._guarded(self._computed, False))
        settings.on_logits = api.OnLogits(self._guarded(self._filter, None))

    def _guarded(self, callback: Callable[..., None], go_on: bool | None) -> Callable[..., Any]:
        """ctypes would only print an exception."""

        def call(*arguments: Any) -> bool | None:
            try:
                callback(*arguments)
            except Exception as error:
                self.error = self.error or error
            return go_on

        return call

    @property
    def _prefix(self) -> list[int]:
        """The first window's. Later ones' cannot be seen."""
        return [self._language() if token is None else token for token in self._clip.prompt]

    def _encoder_starts(self, *_: Any) -> None:
        self._encoding = True
        self._clip.clock.encoder_started()

    def _computed(self, *_: Any) -> None:
        """After the encoder, and after each step of the decoder."""
        if self._encoding:
            self._encoding = False
            self._clip.clock.encoder_ended()
        self._end_step()

    def _filter(self, context: Any, state: Any, tokens: Any, count: int, logits: Any, _: Any) -> None:
        clip, scores = self._clip, np.ctypeslib.as_array(logits, (1, self._vocabulary))
        self._tokens, self._count = tokens, count
        if count == clip.options.max_new_tokens:
            scores[:] = -np.inf
            scores[0, clip.options.eos_token_id] = 0
            return
        clip.clock.step()
        clip.clock.forward_calls += 1
        if count == 0:
            clip.begin(self._prefix, clip.temperatures[0])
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

    def _window_over(self, *_: Any) -> None:
        self._end_step()
        if self._tokens is not None:
            clip = self._clip
            tokens = self._ids(min(self._count + 1, clip.options.max_new_tokens))
            clip.end(tokens, clip.temperatures[0], prefix=None if clip.windows else self._prefix)
        self._tokens = None
