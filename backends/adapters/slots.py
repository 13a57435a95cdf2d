"""The KV cache of the project's own step graphs.

Every token fed, of any beam, takes one slot of its item's cache and is never moved. A row's mask shows it
the slots of its own ancestors. So beams need no cache reordering, and they share Whisper's cross-attention.

Graph inputs, for `new` tokens after `used` slots:
    ids, positions  [items, new]
    visible         [items, new, used + new]: 1 where a token may attend
    past_i          [used, items, heads, head size], ordered K0, V0, K1, …
    cross_i         [items, heads, frames, head size], Whisper only
Outputs: logits [items, wanted, vocabulary] of the last `wanted` tokens, and new_i [new, items, heads, head size].
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..errors import CannotMeasure, Unsupported
from ..request import Request


def slots_needed(request: Request) -> int:
    options = request.options
    return request.width + max(options.num_beams, options.num_return_sequences) * (options.max_new_tokens - 1)


def cache_shapes(inputs: Mapping[str, list[Any]], request: Request) -> list[tuple[int, ...]]:
    """The shapes of the KV cache arrays for a request, on a graph with dynamic sizes."""
    rows = slots_needed(request), len(request.prompts)
    return [(*rows, *shape[2:]) for name, shape in inputs.items() if name.startswith("past_")]


def require_step_graph(inputs: Collection[str], name: str, family: str) -> None:
    if "visible" not in inputs:
        raise CannotMeasure(f"{name} is not a file that `decodebench artifacts` wrote, nor named as optimum's")
    if ("cross_0" in inputs) != (family == "whisper"):
        raise Unsupported(f"the folder holds a model of another family than {family}")


def step_inputs(ids: np.ndarray, positions: np.ndarray, visible: np.ndarray, wanted: int) -> dict[str, Any]:
    """One step's inputs, apart from the cache, for a graph with dynamic sizes."""
    new = ids.shape[1]
    return {"ids": ids, "positions": positions, "visible": visible, "wanted": np.arange(new - wanted, new)}


class SlotInference(ABC):
    def __init__(self) -> None:
        self.used = 0

    @abstractmethod
    def feed(self, ids: np.ndarray, positions: np.ndarray, visible: np.ndarray, wanted: int) -> np.ndarray:
        """Run the graph, put the new keys and values in the slots from `used` on, and return the logits."""

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        width = ids.shape[1]
        # Padding attends to itself alone: a row with nothing visible would be NaN in fp16.
        visible = (np.tri(width, dtype=bool) & (mask[:, None, :] > 0)) | np.eye(width, dtype=bool)
        positions = np.maximum(mask.cumsum(1) - 1, 0)
        self._ancestors, self._position = visible[:, -1:], positions[:, -1:]
        return self._advance(ids, positions, visible, 1)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        items = len(self._ancestors)
        rows = len(tokens) // items
        inherited = self._ancestors.reshape(-1, self.used)[parents].reshape(items, rows, self.used)
        itself = np.broadcast_to(np.eye(rows, dtype=bool), (items, rows, rows))
        self._ancestors, self._position = np.concatenate([inherited, itself], -1), self._position + 1
        return self._advance(tokens.reshape(items, rows), self._position.repeat(rows, 1), self._ancestors, rows)

    def _advance(self, ids: np.ndarray, positions: np.ndarray, visible: np.ndarray, wanted: int) -> np.ndarray:
        logits = self.feed(ids.astype(np.int32), positions.astype(np.int32), visible.astype(np.int32), wanted)
        self.used += ids.shape[1]
        return logits.reshape(-1, logits.shape[-1])
