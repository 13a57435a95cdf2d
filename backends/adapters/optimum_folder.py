"""The graphs that optimum exports, on any runtime: with a KV cache (merged, split or inside the graph) or without."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..decoder.loop import Inference
from ..errors import CannotMeasure, Unsupported
from ..request import Request

PAST = "past_key_values."
KNOWN_INPUTS = {
    *("input_ids", "attention_mask", "position_ids", "cache_position"),
    *("encoder_hidden_states", "use_cache_branch", "beam_idx"),
}
DECODERS = ("decoder_model_merged", "decoder_model", "model")


class Graph(Protocol):
    """A callable graph. Logits are a NumPy array; other outputs may stay on a device, only to be fed back in."""

    inputs: dict[str, list[Any]]  # their shapes
    outputs: list[str]

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]: ...

    def reordered(self, tensor: Any, parents: np.ndarray) -> Any: ...

    def forget(self) -> None:
        """Empties any cache that it keeps itself."""


class OptimumGraphs:
    def __init__(self, family: str, paths: list[Path], open_graph: Callable[[Path], Graph]) -> None:
        files, self._open_graph = {path.stem.removeprefix("openvino_"): path for path in paths}, open_graph

        def find(stem: str) -> Path | None:
            return files.get(stem) or files.get(f"{stem}_quantized")

        decoder, encoder = next(filter(None, map(find, DECODERS)), None), find("encoder_model")
        if decoder and (family == "whisper") != (encoder is not None) and (encoder or "decoder" not in decoder.stem):
            raise Unsupported(f"the folder holds a model of another family than {family}")
        if decoder is None or (family == "whisper") != (encoder is not None):
            raise CannotMeasure(
                f"unknown layout. Found: {', '.join(path.name for path in paths) or 'no .onnx file'}. "
                "Accepted: model.onnx for a language model; encoder_model.onnx with decoder_model_merged.onnx or "
                "decoder_model.onnx (and decoder_with_past_model.onnx) for Whisper"
            )
        self._first = self._later = self._open(decoder, KNOWN_INPUTS, "logits")
        with_past = find("decoder_with_past_model")
        if with_past and "use_cache_branch" not in self._first.inputs:
            self._later = self._open(with_past, KNOWN_INPUTS, "logits")
        if encoder:
            self._encoder = self._open(encoder, {"input_features"}, "last_hidden_state")

    def _open(self, path: Path, inputs: set[str], output: str) -> Graph:
        graph = self._open_graph(path)
        if output not in graph.outputs or any(
            name not in inputs and not name.startswith(PAST) for name in graph.inputs
        ):
            raise CannotMeasure(
                f"unknown signature in {path.name}. Found: {', '.join(graph.inputs)} → {', '.join(graph.outputs)}. "
                f"Accepted: {', '.join(sorted(inputs))}, {PAST}* → {output}"
            )
        return graph

    def encode(self, request: Request) -> list[Any]:
        return [self._encoder({"input_features": request.features})["last_hidden_state"]]

    def inference(self, encoded: list[Any]) -> Inference:
        return _Inference(self._first, self._later, encoded)


class _Inference:
    def __init__(self, first: Graph, later: Graph, encoded: list[Any]) -> None:
        self._first, self._later = first, later
        self._fixed = {"encoder_hidden_states": encoded[0]} if encoded else {}  # the same for all of an item's rows
        self._past: dict[str, Any] = {}
        self._cached = any(name.startswith((PAST, "beam_idx")) for name in later.inputs)

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self._ids, self._mask = ids, mask
        self._first.forget()
        empty = {
            name: np.zeros((len(ids), shape[1], 0, shape[3]), np.float32)
            for name, shape in self._first.inputs.items()
            if name.startswith(PAST)
        }
        outputs = self._run(self._first, ids.shape[1], empty, np.arange(len(ids)))
        self._fixed.update({name: value for name, value in _cache_of(outputs).items() if ".encoder." in name})
        return self._finish(outputs)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        graph, past = self._later, self._past
        if len(parents) != len(self._ids):
            self._fixed = {name: graph.reordered(value, parents) for name, value in self._fixed.items()}
        if self._cached and not np.array_equal(parents, np.arange(len(self._ids))):
            past = {name: graph.reordered(value, parents) for name, value in past.items()}
        self._ids = np.column_stack([self._ids[parents], tokens])
        self._mask = np.column_stack([self._mask[parents], np.ones_like(tokens)])
        return self._finish(self._run(graph, 1 if self._cached else self._ids.shape[1], past, parents))

    def _run(self, graph: Graph, new: int, past: dict[str, Any], parents: np.ndarray) -> dict[str, Any]:
        length = self._ids.shape[1]
        inputs = {
            "input_ids": self._ids[:, -new:],
            "attention_mask": self._mask,
            "position_ids": np.maximum(self._mask.cumsum(1) - 1, 0)[:, -new:],
            "cache_position": np.arange(length - new, length),
            "use_cache_branch": [new < length],
            "beam_idx": parents,
        }
        return graph({**inputs, **past, **self._fixed})

    def _finish(self, outputs: dict[str, Any]) -> np.ndarray:
        self._past = {name: value for name, value in _cache_of(outputs).items() if ".encoder." not in name}
        return outputs["logits"][:, -1]


def _cache_of(outputs: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("present.", PAST): value for name, value in outputs.items() if name.startswith("present.")}
