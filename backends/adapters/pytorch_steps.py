"""A PyTorch model under the NumPy decoder. This is how the reference searches in another runtime's dialect."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..decoder.loop import Inference
from ..errors import under_test
from ..request import Request
from .stepped import Stepped


class PyTorchSteps(Stepped):
    """For one item at a time, so nothing is padded."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @torch.no_grad()
    def encode(self, request: Request) -> list[Any]:
        with under_test():
            return [self._model.model.encoder(torch.from_numpy(request.features).to(self._model.device))[0]]

    def inference(self, request: Request, encoded: list[Any]) -> Inference:
        return _Inference(self._model, encoded)


class _Inference:
    def __init__(self, model: Any, encoded: list[torch.Tensor]) -> None:
        self._model, self._encoded = model, encoded
        self._cache: Any = None

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self._forward(ids)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        if not np.array_equal(parents, np.arange(self._rows)):
            rows = torch.from_numpy(parents).to(self._model.device)
            if isinstance(self._cache, tuple):  # before transformers had classes for it
                self._cache = tuple(tuple(tensor[rows] for tensor in layer) for layer in self._cache)
            else:
                self._cache.reorder_cache(rows)
        return self._forward(tokens[:, None])

    @torch.no_grad()
    def _forward(self, ids: np.ndarray) -> np.ndarray:
        fed = torch.from_numpy(ids).to(self._model.device)
        inputs: dict[str, Any] = {"input_ids": fed}
        if self._encoded:
            inputs = {"decoder_input_ids": fed, "encoder_outputs": (self._encoded[0].expand(len(ids), -1, -1),)}
        with under_test():
            result = self._model(**inputs, past_key_values=self._cache, use_cache=True)
        self._cache, self._rows = result.past_key_values, len(ids)
        return result.logits[:, -1].cpu().numpy()
