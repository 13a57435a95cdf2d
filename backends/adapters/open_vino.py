"""OpenVINO, over the project's own export or a folder from optimum, as IR or as ONNX."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from .. import no_telemetry  # noqa: F401
from ..decoder.loop import Inference
from ..errors import under_test
from ..request import Request
from ..settings import under_settings
from .open_vino_settings import RELEASE, arithmetic_of, coarsest, device_and_properties, devices_of
from .optimum_folder import OptimumGraphs
from .slots import SlotInference, cache_shapes, require_step_graph, step_inputs
from .stepped import Stepped

import openvino  # isort: skip


class Graph:
    def __init__(self, path: Path, threads: int, settings: dict[str, Any]) -> None:
        core = openvino.Core()
        with under_test():
            model = core.read_model(path)  # once compiled, a port also has the names of nodes folded into it
            self._types = {_name(port): port.element_type.to_dtype() for port in model.inputs}
            self.inputs = {_name(port): [size.min_length for size in port.partial_shape] for port in model.inputs}
            self.outputs = list(map(_name, model.outputs))

        def compile_with(given: dict[str, Any]) -> tuple[Any, Any]:
            device, properties = device_and_properties(core, threads, given)
            with under_test():
                compiled = core.compile_model(model, device, properties)
                return compiled, compiled.create_infer_request()

        compiled, self._request = under_settings(compile_with, settings, RELEASE)
        self.device, self.arithmetic = devices_of(compiled), arithmetic_of(model, compiled)

    def __call__(self, inputs: dict[str, Any]) -> dict[str, Any]:
        feed = [np.ascontiguousarray(inputs[name], dtype) for name, dtype in self._types.items()]
        with under_test():
            return dict(zip(self.outputs, self._request.infer(feed, share_inputs=True).to_tuple(), strict=True))

    def reordered(self, tensor: np.ndarray, parents: np.ndarray) -> np.ndarray:
        return tensor[parents]

    def forget(self) -> None:
        self._request.reset_state()


def _name(port: Any) -> str:
    """The port's descriptive name. A converter may leave it a number or a path as a second name."""
    return str(min(port.names, key=lambda name: (not name[0].isalpha(), "/" in name, name)))


class OpenVino(Stepped):
    packages = {"openvino": "openvino"}

    def __init__(self, family: str, folder: str, threads: int, settings: dict[str, Any]) -> None:
        self._threads, self._settings = threads, settings
        paths = sorted(Path(folder).glob("*.xml")) or sorted(Path(folder).glob("*.onnx"))
        ours, self._optimum = {path.stem: path for path in paths}, None
        if "decoder" not in ours:
            self._optimum = OptimumGraphs(family, paths, self._open)
            return
        self._decoder = self._open(ours["decoder"])
        require_step_graph(self._decoder.inputs, ours["decoder"].name, family)
        if family == "whisper":
            self._encoder = self._open(ours["decoder"].with_stem("encoder"))

    def _open(self, path: Path) -> Graph:
        graph = Graph(path, self._threads, self._settings)
        own = {part: coarsest([each, self.arithmetic.get(part, "")]) for part, each in graph.arithmetic.items()}
        self.device, self.arithmetic = graph.device, self.arithmetic | own
        return graph

    def encode(self, request: Request) -> list[np.ndarray]:
        if self._optimum:
            return self._optimum.encode(request)
        return list(self._encoder({"features": request.features}).values())

    def inference(self, request: Request, encoded: list[np.ndarray]) -> Inference:
        return self._optimum.inference(encoded) if self._optimum else _Inference(self._decoder, request, encoded)


class _Inference(SlotInference):
    def __init__(self, graph: Graph, request: Request, encoded: list[np.ndarray]) -> None:
        super().__init__()
        self._graph = graph
        self._cross = {f"cross_{number}": array for number, array in enumerate(encoded)}
        self._past = [np.empty(shape, np.float32) for shape in cache_shapes(graph.inputs, request)]

    def feed(self, ids: np.ndarray, positions: np.ndarray, visible: np.ndarray, wanted: int) -> np.ndarray:
        past = {f"past_{number}": cache[: self.used] for number, cache in enumerate(self._past)}
        logits, *new = self._graph(step_inputs(ids, positions, visible, wanted) | past | self._cross).values()
        for cache, tensor in zip(self._past, new, strict=True):
            cache[self.used : self.used + ids.shape[1]] = tensor
        return logits
