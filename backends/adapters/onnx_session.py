"""One .onnx file on ONNX Runtime. Its outputs stay on the provider's device, all but the logits."""

from __future__ import annotations

import json
import math
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ..errors import CannotMeasure, under_test
from ..settings import under_settings
from .onnx_settings import RELEASE, SessionSettings
from .stepped import Stepped

PROFILED_CALLS = 2  # a merged decoder takes another branch after its first
DATA_TYPES = {"float", "float16", "bfloat16", "int8", "uint8"}


@dataclass(slots=True)
class Resident:
    """A tensor on a device, or a contiguous slice of its rows."""

    value: Any  # owns the memory
    shape: tuple[int, ...]
    dtype: np.dtype
    pointer: int

    @classmethod
    def of(cls, value: Any) -> Resident:
        shape = tuple(value.shape())
        return cls(value, shape, _numpy_type(value.data_type()), value.data_ptr() if all(shape) else 0)

    @classmethod
    def empty(cls, shape: tuple[int, ...], device: str) -> Resident:
        return cls.of(onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, np.float32, device, 0))

    def rows(self, start: int, count: int) -> Resident:
        row = self.shape[1:]
        return Resident(
            self.value, (count, *row), self.dtype, self.pointer + start * math.prod(row) * self.dtype.itemsize
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        start = (self.pointer - self.value.data_ptr()) // self.dtype.itemsize
        flat = self.value.numpy().ravel()[start:][: math.prod(self.shape)]
        return np.array(flat.reshape(self.shape), dtype)


class OnnxAdapter(Stepped):
    """What the adapters on ONNX Runtime share."""

    def __init__(self, provider: str, threads: int, settings: dict[str, Any]) -> None:
        self.device, self.threads, self.settings = provider, threads, settings
        self.finds_nodes = provider != "cpu"
        self._graphs: list[Graph] = []

    def open(self, path: Path) -> Graph:
        self._graphs.append(Graph(self, path))
        self.arithmetic = self._graphs[-1].arithmetic
        return self._graphs[-1]

    def nodes(self) -> dict[str, dict[str, int]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for device, op in (node for graph in self._graphs for node in graph.placed_nodes()):
            counts[device][op] += 1
        return {device: dict(ops) for device, ops in counts.items()}


class Graph:
    """A callable session. Inputs that the file does not declare are dropped, and the rest are cast to its types."""

    def __init__(self, owner: OnnxAdapter, path: Path) -> None:
        self._owner, self._path, self.device = owner, str(path), owner.device
        self._calls, self._placed = 0, list[tuple[str, str]]()
        self._profiles = tempfile.TemporaryDirectory() if owner.finds_nodes else None
        self._session, self.arithmetic = under_settings(self._load, owner.settings, RELEASE)
        self.inputs = {spec.name: spec.shape for spec in self._session.get_inputs()}
        self.outputs = [spec.name for spec in self._session.get_outputs()]
        self._types = {spec.name: _numpy_type(spec.type) for spec in self._session.get_inputs()}

    def _load(self, given: dict[str, Any]) -> tuple[Any, dict[str, str]]:
        settings = SessionSettings(self.device, self._owner.threads, given)
        options = settings.options()
        if self._profiles:
            options.enable_profiling, options.profile_file_prefix = True, f"{self._profiles.name}/nodes"
        session = _session(self._path, self.device, options, settings)
        return session, settings.arithmetic_of(session)

    def __call__(self, inputs: dict[str, Any], into: dict[str, Resident] | None = None) -> dict[str, Any]:
        """Runs the graph. Outputs named in `into` are written to those tensors and are not returned."""
        feed = {name: _as_type(inputs[name], dtype) for name, dtype in self._types.items()}
        places = {name: "cpu" if name == "logits" else self.device for name in self.outputs} | (into or {})
        outputs: dict[str, Any] = _run(self._session, self.device, feed, places)
        if "logits" in outputs:
            outputs["logits"] = outputs["logits"].value.numpy()
        telling = [outputs["logits"]] if "logits" in outputs else list(outputs.values())
        self._owner.examine(telling, self._path, feed, None)
        self._calls += 1
        if self._calls == PROFILED_CALLS:
            self.placed_nodes()
        return outputs

    def forget(self) -> None:
        """Does nothing, since the session keeps no state between calls."""

    def reordered(self, tensor: Resident, parents: np.ndarray) -> Resident:
        feed = {"x": tensor, "i": np.asarray(parents, np.int64)}
        return _run(_gather(self.device, tensor.dtype.name), self.device, feed, {"y": self.device})["y"]

    def placed_nodes(self) -> list[tuple[str, str]]:
        """The device and op of each node that computed in the first calls. Calling this ends profiling."""
        if self._profiles and self._calls:
            events = json.loads(Path(self._session.end_profiling()).read_bytes())
            self._profiles.cleanup()
            ran = {event["name"]: event["args"] for event in events if event.get("args", {}).get("provider")}
            nodes, self._profiles = filter(_computes, ran.values()), None
            self._placed = [
                (each["provider"].removesuffix("ExecutionProvider").lower(), each["op_name"]) for each in nodes
            ]
        return self._placed


def _computes(node: dict[str, Any]) -> bool:
    """Whether a node works on data. GPU providers leave shape arithmetic to the CPU on purpose, at no cost."""
    tensors = (each for side in ("input", "output") for each in node.get(f"{side}_type_shape", ()))
    on_data = any(kind in DATA_TYPES and len(shape) > 1 for each in tensors for kind, shape in each.items())
    return on_data and not node["op_name"].startswith(("Shape", "Size", "Memcpy"))


def _session(model: str | bytes, device: str, options: Any, settings: SessionSettings) -> Any:
    provider = settings.providers[0][0]
    onnxruntime.disable_telemetry_events()
    if provider not in onnxruntime.get_available_providers():
        raise CannotMeasure(f"this build of ONNX Runtime has no {provider}")
    if device == "cuda" and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    with under_test():
        # By default, a provider that raises while the session is made is replaced by the CPU's.
        arguments = {"enable_fallback": False, **settings.arguments}
        session = onnxruntime.InferenceSession(model, options, settings.providers, **arguments)
    session.disable_fallback()  # old releases ignore that argument
    # A provider whose libraries do not load is dropped with only a warning.
    if session.get_providers()[0] != provider:
        raise CannotMeasure(
            f"ONNX Runtime fell back from {provider} to the CPU; check that the driver is new enough for its CUDA"
        )
    return session


def _run(session: Any, device: str, feed: dict[str, Any], places: dict[str, Any]) -> dict[str, Resident]:
    """`places` maps each output to a device's name or a tensor to write into. Only the former are returned."""
    binding = session.io_binding()
    with under_test():
        for name, tensor in feed.items():
            if isinstance(tensor, Resident):
                binding.bind_input(name, device, 0, tensor.dtype, tensor.shape, tensor.pointer)
            else:
                binding.bind_cpu_input(name, tensor)
        for name, place in places.items():
            if isinstance(place, Resident):
                binding.bind_output(name, device, 0, place.dtype, place.shape, place.pointer)
            else:
                binding.bind_output(name, place)
        session.run_with_iobinding(binding)
    values = zip(places, binding.get_outputs(), strict=True)
    return {name: Resident.of(value) for name, value in values if isinstance(places[name], str)}


def _as_type(tensor: Any, dtype: np.dtype) -> Any:
    if isinstance(tensor, Resident) and not all(tensor.shape):
        return np.empty(tensor.shape, dtype)  # it has no address
    return tensor if isinstance(tensor, Resident) and tensor.dtype == dtype else np.ascontiguousarray(tensor, dtype)


@cache
def _numpy_type(onnx_type: str) -> np.dtype:
    name = onnx_type.removeprefix("tensor(").removesuffix(")")
    return np.dtype({"float": "float32", "double": "float64"}.get(name, name))


@cache
def _gather(device: str, dtype: str) -> Any:
    """y = x[i], on the device. The protobuf is written out, since a runtime's environment has no onnx package."""

    def field(number: int, *parts: bytes) -> bytes:
        return bytes([number << 3 | 2, sum(map(len, parts)), *b"".join(parts)])

    def tensor(number: int, name: bytes, element: int) -> bytes:
        return field(number, field(1, name), field(2, field(1, bytes([1 << 3, element]))))

    element, int64 = {"float32": 1, "float16": 10}[dtype], 7
    node = field(1, field(1, b"x"), field(1, b"i"), field(2, b"y"), field(4, b"Gather"))
    ends = tensor(11, b"x", element), tensor(11, b"i", int64), tensor(12, b"y", element)
    ir_version, opset = bytes([1 << 3, 7]), field(8, bytes([2 << 3, 13]))
    settings = SessionSettings(device, 1, {})
    return _session(ir_version + field(7, node, field(2, b"g"), *ends) + opset, device, settings.options(), settings)
