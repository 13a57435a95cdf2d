"""ONNX Runtime over the project's own export."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ..errors import CannotMeasure, Unsupported, under_test
from ..request import Request
from .slots import SlotInference, slots_needed
from .stepped import Stepped

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class Graph:
    """One .onnx file. Inputs that it does not declare are left out, and the rest are cast to its types."""

    def __init__(self, owner: Stepped, path: Path, provider: str, threads: int) -> None:
        self._owner, self._path = owner, str(path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        onnxruntime.disable_telemetry_events()
        if PROVIDERS[provider] not in onnxruntime.get_available_providers():
            raise CannotMeasure(f"this build of ONNX Runtime has no {PROVIDERS[provider]}")
        if provider == "cuda":
            onnxruntime.preload_dlls()
        settings = {"use_tf32": 0} if provider == "cuda" else {}
        with under_test():
            self._session = onnxruntime.InferenceSession(self._path, options, [(PROVIDERS[provider], settings)])
        self._session.disable_fallback()
        if self._session.get_providers()[0] != PROVIDERS[provider]:
            raise CannotMeasure(f"ONNX Runtime fell back from {PROVIDERS[provider]} to the CPU")
        self.inputs = {spec.name: spec for spec in self._session.get_inputs()}
        self.outputs = [spec.name for spec in self._session.get_outputs()]
        self._types = {name: _numpy_type(spec.type) for name, spec in self.inputs.items()}

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        feed = {name: np.asarray(inputs[name], dtype) for name, dtype in self._types.items()}
        with under_test():
            outputs = self._session.run(None, feed)
        self._owner.examine(outputs, self._path, feed, None)
        return dict(zip(self.outputs, outputs, strict=True))


def _numpy_type(onnx_type: str) -> str:
    name = onnx_type.removeprefix("tensor(").removesuffix(")")
    return {"float": "float32", "double": "float64"}.get(name, name)


class OnnxRuntime(Stepped):
    def __init__(self, family: str, folder: str, provider: str, threads: int) -> None:
        self.device = provider
        self._decoder = Graph(self, Path(folder, "decoder.onnx"), provider, threads)
        if "visible" not in self._decoder.inputs:
            raise CannotMeasure("decoder.onnx is not a file that `decodebench artifacts` wrote, nor named as optimum's")
        if ("cross_0" in self._decoder.inputs) != (family == "whisper"):
            raise Unsupported(f"the folder holds a model of another family than {family}")
        if family == "whisper":
            self._encoder = Graph(self, Path(folder, "encoder.onnx"), provider, threads)

    def encode(self, request: Request) -> list[np.ndarray]:
        return list(self._encoder({"features": request.features}).values())

    def inference(self, request: Request, encoded: list[np.ndarray]) -> SlotInference:
        return _Inference(self._decoder, request, encoded)


class _Inference(SlotInference):
    def __init__(self, graph: Graph, request: Request, encoded: list[np.ndarray]) -> None:
        super().__init__()
        self._graph = graph
        self._cross = {f"cross_{number}": array for number, array in enumerate(encoded)}
        shapes = [spec.shape for name, spec in graph.inputs.items() if name.startswith("past_")]
        self._past = [np.empty((slots_needed(request), len(request.prompts), *s[2:]), np.float32) for s in shapes]

    def feed(self, ids: np.ndarray, positions: np.ndarray, visible: np.ndarray, wanted: int) -> np.ndarray:
        new = ids.shape[1]
        past = {f"past_{number}": cache[: self.used] for number, cache in enumerate(self._past)}
        inputs = {"ids": ids, "positions": positions, "visible": visible, "wanted": np.arange(new - wanted, new)}
        outputs = self._graph({**inputs, **past, **self._cross})
        for number, cache in enumerate(self._past):
            cache[self.used : self.used + new] = outputs[f"new_{number}"]
        return outputs["logits"]
