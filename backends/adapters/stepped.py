"""Backends whose loop is the NumPy decoder."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from ..clock import Clock
from ..decoder.confidence import no_speech
from ..decoder.loop import Inference, decode
from ..errors import Unsupported
from ..recorder import Recorder
from ..request import Output, Request
from .base import Adapter, require_plain_feed

# With timestamps, the host's long-form loop takes care of these.
LONG_FORM = {
    *("return_timestamps", "condition_on_prev_tokens", "prompt_condition_type"),
    *("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold"),
}


class Stepped(Adapter):
    own_loop = False
    suspect: dict[str, Any] | None = None  # the first graph call of this decode that returned NaN or inf
    _examining = False

    @abstractmethod
    def inference(self, request: Request, encoded: list[np.ndarray]) -> Inference:
        """A model with an empty cache. `encoded` is what `encode` gave, or empty without an encoder."""

    def check(self, request: Request) -> None:
        require_plain_feed(request)
        implemented = {"prompt_ids"} if request.family == "whisper" else set()
        if request.options.no_speech_token is not None:
            implemented |= LONG_FORM
        if lacking := [option for option in request.other_options if option not in implemented]:
            raise Unsupported(f"the NumPy decoder does not implement {', '.join(lacking)}")

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        clock = clock or Clock()
        self.suspect, self._examining = None, recorder is not None
        encoded = request.encoded or []
        if request.family == "whisper" and not encoded:
            with clock.encoder():
                encoded = self.encode(request)
        prompts, silences = request.prompts, [None] * len(request.prompts)
        if request.detects_language or request.with_confidence:
            prompts, silences = self._listen(request, encoded, clock)
        ids, mask = replace(request, prompts=prompts).padded()
        inference = _Counted(self.inference(request, encoded), clock)
        results = decode(inference, ids, mask, request.options, request.seed, recorder, clock, request.with_confidence)
        return [
            Output(
                [hypothesis.tokens for hypothesis in hypotheses],
                [hypothesis.score for hypothesis in hypotheses if hypothesis.score is not None] or None,
                prefix.tolist() if request.family == "whisper" else None,
                mean_log_probability=hypotheses[0].mean_log_probability if hypotheses else None,
                no_speech=silence,
            )
            for hypotheses, prefix, silence in zip(results, ids, silences, strict=True)
        ]

    def _listen(self, request: Request, encoded: list[np.ndarray], clock: Clock) -> tuple[list[list[int]], list[Any]]:
        """The prefixes with their language, and the no-speech probabilities, both from the start token's logits."""

        def logits_after(tokens: slice, encoded: list[np.ndarray]) -> np.ndarray:
            ids = np.array([prompt[tokens] for prompt in request.prompts])
            return _Counted(self.inference(request, encoded), clock).start(ids, np.ones_like(ids))

        at, prompts, silences = request.start_token_at, request.prompts, list[Any]([None] * len(request.prompts))
        if request.detects_language:  # without earlier text, which would sway it
            other = request.language_features
            heard = encoded if other is None else self.encode(replace(request, features=other))
            best = logits_after(slice(at, at + 1), heard)[:, request.language_ids].argmax(-1)
            prompts = [
                [request.language_ids[language] if token is None else token for token in prompt]
                for prompt, language in zip(prompts, best, strict=True)
            ]
        if request.with_confidence:
            silences = [no_speech(row, request.options) for row in logits_after(slice(at + 1), encoded)]
        return prompts, silences

    def locate(self, request: Request, recorder: Recorder) -> dict[str, Any]:
        return {"suspect": self.suspect}

    def examine(self, outputs: list[np.ndarray], path: str, inputs: dict[str, Any], signature: str | None) -> None:
        """Remember a graph call that went bad, while tracing."""
        if self._examining and self.suspect is None and not all(np.isfinite(output).all() for output in outputs):
            copies = {name: np.array(value) for name, value in inputs.items()}
            self.suspect = {"path": path, "inputs": copies, "signature": signature}


class _Counted:
    def __init__(self, inference: Inference, clock: Clock) -> None:
        self._inference, self._clock = inference, clock

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self._clock.forward_calls += 1
        return np.asarray(self._inference.start(ids, mask), np.float32)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        self._clock.forward_calls += 1
        return np.asarray(self._inference.step(tokens, parents), np.float32)
