"""Backends whose loop is the NumPy decoder."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np

from ..clock import Clock
from ..decoder.loop import Inference, decode
from ..errors import Unsupported
from ..recorder import Recorder
from ..request import Output, Request
from .base import Adapter, require_plain_feed


class Stepped(Adapter):
    suspect: dict[str, Any] | None = None  # the first graph call of this decode that returned NaN or inf
    _examining = False

    @abstractmethod
    def inference(self, request: Request, encoded: list[np.ndarray]) -> Inference:
        """A model with an empty cache. `encoded` is what `encode` gave, or empty for OPT."""

    def check(self, request: Request) -> None:
        require_plain_feed(request)
        if request.other_options:
            raise Unsupported(f"the NumPy decoder does not implement {', '.join(request.other_options)}")

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        clock = clock or Clock()
        self.suspect, self._examining = None, recorder is not None
        encoded = request.encoded or []
        if request.family == "whisper" and not encoded:
            with clock.encoder():
                encoded = self.encode(request)
        if request.detects_language:
            ids = self._prefixes_with_language(request, _Counted(self.inference(request, encoded), clock))
            mask = np.ones_like(ids)
        else:
            ids, mask = request.padded()
        inference = _Counted(self.inference(request, encoded), clock)
        results = decode(inference, ids, mask, request.options, request.seed, recorder, clock)
        return [
            Output(
                [hypothesis.tokens for hypothesis in hypotheses],
                [hypothesis.score for hypothesis in hypotheses if hypothesis.score is not None] or None,
                prefix.tolist() if request.family == "whisper" else None,
            )
            for hypotheses, prefix in zip(results, ids, strict=True)
        ]

    def locate(self, request: Request, recorder: Recorder) -> dict[str, Any]:
        return {"suspect": self.suspect}

    def examine(self, outputs: list[np.ndarray], path: str, inputs: dict[str, Any], signature: str | None) -> None:
        """Remember a graph call that went bad, while tracing."""
        if self._examining and self.suspect is None and not all(np.isfinite(output).all() for output in outputs):
            copies = {name: np.array(value) for name, value in inputs.items()}
            self.suspect = {"path": path, "inputs": copies, "signature": signature}

    @staticmethod
    def _prefixes_with_language(request: Request, inference: Inference) -> np.ndarray:
        starts = np.array([prompt[:1] for prompt in request.prompts])
        best = inference.start(starts, np.ones_like(starts))[:, request.language_ids].argmax(-1)
        return np.array(
            [
                [request.language_ids[language] if token is None else token for token in prompt]
                for prompt, language in zip(request.prompts, best, strict=True)
            ]
        )


class _Counted:
    def __init__(self, inference: Inference, clock: Clock) -> None:
        self._inference, self._clock = inference, clock

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self._clock.forward_calls += 1
        return np.asarray(self._inference.start(ids, mask), np.float32)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        self._clock.forward_calls += 1
        return np.asarray(self._inference.step(tokens, parents), np.float32)
