"""An ONNX graph's constants, with those that its nodes dequantise."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from .tensors import Scales, Weight, from_codes, unpacked

FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
QUANTISING = {"DynamicQuantizeLinear", "DynamicQuantizeMatMul", "QuantizeLinear"}  # with one scale for a whole input
CODES = "_quantized"  # ONNX Runtime's quantiser names the other two parts after the same weight

Constant = Callable[[str], np.ndarray]


def read_onnx(path: Path) -> Iterator[Weight]:
    yield from _weights(onnx.load(path, format="protobuf", load_external_data=False).graph, {}, path.parent)


def _weights(graph: onnx.GraphProto, outer: Mapping[str, onnx.TensorProto], folder: Path) -> Iterator[Weight]:
    own = {each.name: each for each in graph.initializer}
    own |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    known = ChainMap(own, dict(outer))
    scales: Scales = "tensor" if any(node.op_type in QUANTISING for node in _nodes(graph)) else "block"

    def constant(name: str) -> np.ndarray:
        tensor = onnx.TensorProto()
        tensor.CopyFrom(known[name])  # reading external data would leave it in the graph
        return onnx.numpy_helper.to_array(tensor, str(folder))

    parts = set[str]()
    for node in graph.node:
        settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "DequantizeLinear" and set(filter(None, node.input)) <= known.keys():
            codes, scale, zero, *_ = [*map(constant, filter(None, node.input)), np.zeros(1)]
            parts.update(node.input)
            yield from_codes(node.input[0], codes, scale, zero, settings.get("axis", 1), scales)
        elif node.op_type == "MatMulNBits" and settings.get("bits", 4) in (4, 8):
            parts.update(node.input[1:4])
            yield _of_blocks(list(node.input[1:4]), settings, constant)
        for body in (each for each in settings.values() if isinstance(each, onnx.GraphProto)):
            yield from _weights(body, known, folder)
    for name in sorted(own.keys() - parts):
        stem = name.removesuffix(CODES)
        if stem != name and {f"{stem}_scale", f"{stem}_zero_point"} <= known.keys():
            yield from_codes(
                stem, constant(name), constant(f"{stem}_scale"), constant(f"{stem}_zero_point"), -1, scales
            )
        elif own[name].data_type in FLOATS and f"{name.removesuffix('_scale')}{CODES}" not in known:
            yield Weight(name, constant(name).astype(np.float32))


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _of_blocks(inputs: list[str], settings: dict[str, Any], constant: Constant) -> Weight:
    """MatMulNBits has a scale, and perhaps a zero point, for each block of a row."""
    rows, bits = settings["N"], settings.get("bits", 4)

    def as_codes(data: np.ndarray) -> np.ndarray:
        data = data.reshape(rows, -1)
        return unpacked(data, signed=False) if bits == 4 and data.dtype == np.uint8 else data

    name, scale_name, zero_name, *_ = [*inputs, ""]
    scale = constant(scale_name).reshape(rows, -1)
    zero = as_codes(constant(zero_name))[:, : scale.shape[1]] if zero_name else np.array(2 ** (bits - 1))
    padded = from_codes(name, as_codes(constant(name)), scale, zero, 1, "block")
    return Weight(name, padded.values[:, : settings["K"]], padded.steps, "block")
