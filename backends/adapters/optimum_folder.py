"""ONNX Runtime over a folder that optimum exported, with a KV cache (merged or split) or without."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ..decoder.loop import Inference
from ..errors import CannotMeasure, Unsupported
from ..request import Request
from .onnx_runtime import Graph
from .stepped import Stepped

PAST = "past_key_values."
KNOWN_INPUTS = {
    "input_ids",
    "attention_mask",
    "position_ids",
    "cache_position",
    "encoder_hidden_states",
    "use_cache_branch",
}
DECODERS = ("decoder_model_merged", "decoder_model", "model")


class OptimumFolder(Stepped):
    def __init__(self, family: str, folder: str, provider: str, threads: int) -> None:
        self.device = provider
        files = {path.stem: path for path in sorted(Path(folder).glob("*.onnx"))}

        def find(stem: str) -> Path | None:
            return files.get(stem) or files.get(f"{stem}_quantized")

        decoder, encoder = next(filter(None, map(find, DECODERS)), None), find("encoder_model")
        if decoder and (family == "whisper") != (encoder is not None) and (encoder or decoder.stem.startswith("model")):
            raise Unsupported(f"the folder holds a model of another family than {family}")
        if decoder is None or (family == "whisper") != (encoder is not None):
            raise CannotMeasure(
                f"unknown layout. Found: {', '.join(path.name for path in files.values()) or 'no .onnx file'}. "
                "Accepted: model.onnx for OPT; encoder_model.onnx with decoder_model_merged.onnx or "
                "decoder_model.onnx (and decoder_with_past_model.onnx) for Whisper"
            )
        self._first = self._later = self._open(decoder, KNOWN_INPUTS, "logits", provider, threads)
        with_past = find("decoder_with_past_model")
        if with_past and "use_cache_branch" not in self._first.inputs:
            self._later = self._open(with_past, KNOWN_INPUTS, "logits", provider, threads)
        if encoder:
            self._encoder = self._open(encoder, {"input_features"}, "last_hidden_state", provider, threads)

    def _open(self, path: Path, inputs: set[str], output: str, provider: str, threads: int) -> Graph:
        graph = Graph(self, path, provider, threads)
        if output not in graph.outputs or any(
            name not in inputs and not name.startswith(PAST) for name in graph.inputs
        ):
            raise CannotMeasure(
                f"unknown signature in {path.name}. Found: {', '.join(graph.inputs)} → {', '.join(graph.outputs)}. "
                f"Accepted: {', '.join(sorted(inputs))}, {PAST}* → {output}"
            )
        return graph

    def encode(self, request: Request) -> list[np.ndarray]:
        return [self._encoder({"input_features": request.features})["last_hidden_state"]]

    def inference(self, request: Request, encoded: list[np.ndarray]) -> Inference:
        return _Inference(self._first, self._later, encoded)


class _Inference:
    def __init__(self, first: Graph, later: Graph, encoded: list[np.ndarray]) -> None:
        self._first, self._later = first, later
        self._fixed = {"encoder_hidden_states": encoded[0]} if encoded else {}  # the same for all of an item's rows
        self._past: dict[str, np.ndarray] = {}

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self._ids, self._mask = ids, mask
        empty = {
            name: np.zeros((len(ids), spec.shape[1], 0, spec.shape[3]), np.float32)
            for name, spec in self._first.inputs.items()
            if name.startswith(PAST)
        }
        outputs = self._run(self._first, ids.shape[1], empty)
        self._fixed.update({name: value for name, value in _cache_of(outputs).items() if ".encoder." in name})
        return self._finish(outputs)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        if len(parents) != len(self._ids):
            self._fixed = {name: value[parents] for name, value in self._fixed.items()}
        self._ids = np.column_stack([self._ids[parents], tokens])
        self._mask = np.column_stack([self._mask[parents], np.ones_like(tokens)])
        if not any(name.startswith(PAST) for name in self._later.inputs):
            return self._finish(self._run(self._later, self._ids.shape[1], {}))
        in_order = np.array_equal(parents, np.arange(len(next(iter(self._past.values())))))
        past = self._past if in_order else {name: value[parents] for name, value in self._past.items()}
        return self._finish(self._run(self._later, 1, past))

    def _run(self, graph: Graph, new: int, past: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        length = self._ids.shape[1]
        inputs = {
            "input_ids": self._ids[:, -new:],
            "attention_mask": self._mask,
            "position_ids": np.maximum(self._mask.cumsum(1) - 1, 0)[:, -new:],
            "cache_position": np.arange(length - new, length),
            "use_cache_branch": [new < length],
        }
        return graph({**inputs, **past, **self._fixed})

    def _finish(self, outputs: dict[str, np.ndarray]) -> np.ndarray:
        self._past = {name: value for name, value in _cache_of(outputs).items() if ".encoder." not in name}
        return outputs["logits"][:, -1]


def _cache_of(outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.replace("present.", PAST): value for name, value in outputs.items() if name.startswith("present.")}
