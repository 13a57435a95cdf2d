"""ONNX Runtime over the project's own export, or a folder from optimum."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ..decoder.loop import Inference
from ..errors import Fault, Unsupported
from ..families import CAUSAL
from ..request import Request
from .onnx_session import Graph, OnnxAdapter, Resident
from .optimum_folder import OptimumGraphs
from .slots import SlotInference, cache_shapes, require_step_graph, step_inputs


class OnnxRuntime(OnnxAdapter):
    def __init__(self, family: str, folder: str, provider: str, threads: int, settings: dict[str, Any]) -> None:
        super().__init__(provider, threads, settings)
        try:
            self._decoder = self.open(Path(folder, "decoder.onnx"))
        except Fault as fault:
            if family == CAUSAL and "NOT_IMPLEMENTED" in str(fault):
                raise Unsupported(f"ONNX Runtime lacks an op of this model: {fault}") from fault
            raise
        require_step_graph(self._decoder.inputs, "decoder.onnx", family)
        if family == "whisper":
            self._encoder = self.open(Path(folder, "encoder.onnx"))

    def encode(self, request: Request) -> list[Any]:
        return list(self._encoder({"features": request.features}).values())

    def inference(self, request: Request, encoded: list[Any]) -> SlotInference:
        return _Inference(self._decoder, request, encoded)


class _Inference(SlotInference):
    """The graph reads the KV cache in place, and appends each step's keys and values directly to it."""

    def __init__(self, graph: Graph, request: Request, encoded: list[Any]) -> None:
        super().__init__()
        self._graph = graph
        self._cross = {f"cross_{number}": tensor for number, tensor in enumerate(encoded)}
        self._past = [Resident.empty(shape, graph.device) for shape in cache_shapes(graph.inputs, request)]

    def feed(self, ids: np.ndarray, positions: np.ndarray, visible: np.ndarray, wanted: int) -> np.ndarray:
        assert self.used + ids.shape[1] <= self._past[0].shape[0]  # nothing else guards the device's memory
        past = {f"past_{number}": cache.rows(0, self.used) for number, cache in enumerate(self._past)}
        new = {f"new_{number}": cache.rows(self.used, ids.shape[1]) for number, cache in enumerate(self._past)}
        return self._graph(step_inputs(ids, positions, visible, wanted) | past | self._cross, new)["logits"]


class OptimumFolder(OnnxAdapter):
    def __init__(self, family: str, folder: str, provider: str, threads: int, settings: dict[str, Any]) -> None:
        super().__init__(provider, threads, settings)
        self._optimum = OptimumGraphs(family, sorted(Path(folder).glob("*.onnx")), self.open)

    def encode(self, request: Request) -> list[Any]:
        return self._optimum.encode(request)

    def inference(self, request: Request, encoded: list[Any]) -> Inference:
        return self._optimum.inference(encoded)
