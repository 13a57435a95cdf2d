"""Caches the encoder's output for the latest windows, which the reference decodes and replays many times."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import Any

import torch

MOST_KEPT = 48


class Encodings:
    def __init__(self, model: Any) -> None:
        self._weights: str | None = "checkpoint"
        self._kept: dict[tuple[str, bytes], Any] = {}
        if model.config.is_encoder_decoder:
            encoder = model.get_encoder()
            self._forward = encoder.forward
            encoder.forward = update_wrapper(partial(self._recalled), self._forward)  # generate() reads its signature

    @contextmanager
    def under(self, weights: str | None) -> Iterator[None]:
        """Keys the cache by `weights`, a name for the model's current state. None bypasses the cache."""
        before, self._weights = self._weights, weights
        try:
            yield
        finally:
            self._weights = before

    def _recalled(self, input_features: torch.Tensor, **named: Any) -> Any:
        if self._weights is None or named.get("output_attentions") or named.get("output_hidden_states"):
            return self._forward(input_features, **named)
        key = self._weights, hashlib.sha256(input_features.cpu().numpy().tobytes()).digest()
        kept = self._kept.pop(key, None) or self._forward(input_features, **named)
        self._kept = dict([*list(self._kept.items())[1 - MOST_KEPT :], (key, kept)])
        return copy.copy(kept)  # beam search expands it in place
