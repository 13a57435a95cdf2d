"""Read an `.onnx` file, with its external data, into a graph."""

from __future__ import annotations

import contextlib
import math
from collections import ChainMap
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import helper, numpy_helper

from .graph import Graph, Kind, Node, Range, Tensor, UnreadableModel, dequantised, kinds_by_op

_PREDICATES = {
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsInf": np.isinf,
}
_TESTS = " ".join([*_PREDICATES, "IsNaN And Or Xor"])
_KINDS = kinds_by_op(
    {
        Kind.ADD: "Add Sum",
        Kind.SUB: "Sub",
        Kind.MUL: "Mul",
        Kind.DIV: "Div",
        Kind.MAX: "Max",
        Kind.MIN: "Min",
        Kind.CLIP: "Clip",
        Kind.NEG: "Neg",
        Kind.ABS: "Abs",
        Kind.LOG: "Log",
        Kind.NOT: "Not",
        Kind.SELECT: "Where",
        Kind.CAST: "Cast CastLike",
        Kind.COPY: "Identity Expand Dropout Relu QuantizeLinear DequantizeLinear",
        Kind.RESHAPE: "Reshape Squeeze Unsqueeze Flatten",
        Kind.MOVE: """Concat Split Slice Gather GatherND GatherElements Tile Transpose Compress OneHot ScatterElements
            Scatter TensorScatter ReverseSequence ReduceMin MaxPool SequenceConstruct SequenceAt SequenceInsert
            SplitToSequence ConcatFromSequence""",
        Kind.PAD: "Pad Trilu",
        Kind.SCATTER: "ScatterND",
        Kind.SUM: "ReduceSum ReduceMean CumSum",
        Kind.LARGEST: "ReduceMax ReduceLogSumExp TopK",
        Kind.SOFTMAX: "Softmax",
        Kind.LOG_SOFTMAX: "LogSoftmax",
        Kind.ATTENTION: "Attention MultiHeadAttention GroupQueryAttention",
        Kind.MIX: """MatMul FusedMatMul MatMulNBits Gemm Einsum Conv ConvTranspose ReduceProd LayerNormalization
            RMSNormalization SkipLayerNormalization InstanceNormalization LpNormalization""",
        Kind.QUANTISING: "DynamicQuantizeLinear DynamicQuantizeMatMul",
        Kind.ORDINARY: "Exp Sigmoid Tanh Erf Sign Hardmax ArgMax ArgMin Shape Size NonZero Multinomial",
        Kind.TEST: _TESTS,
        Kind.BRANCH: "If",
        Kind.LOOP: "Loop Scan",
    }
)
_SMALL = 1024  # elements; shape inference needs the values of constants up to this size only


def read_onnx(path: Path) -> list[Graph]:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.output or not model.opset_import:
        raise UnreadableModel("it holds no complete graph")
    reader = _Reader(
        path.parent, max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)
    )
    reader.set_weights_aside(model.graph)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    with contextlib.suppress(onnx.shape_inference.InferenceError):  # without shapes the scan is only less exact
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return [reader.graph(model.graph, ChainMap(), "")]


class _Reader:
    def __init__(self, folder: Path, opset: int) -> None:
        self._folder, self._opset = folder, opset
        self._weights: dict[str, np.ndarray] = {}

    def set_weights_aside(self, graph: onnx.GraphProto) -> None:
        """Shape inference copies the model several times over."""
        for tensor in graph.initializer:
            if math.prod(tensor.dims) > _SMALL and tensor.HasField("raw_data"):
                self._weights[tensor.name] = self._array(tensor)
                tensor.ClearField("raw_data")
                tensor.data_location = onnx.TensorProto.EXTERNAL

    def graph(self, source: onnx.GraphProto, outer: ChainMap[str, Tensor], prefix: str) -> Graph:
        declared = {entry.name: _declared(entry) for entry in (*source.value_info, *source.output)}
        tensors = outer.new_child({entry.name: _declared(entry) for entry in source.input})
        tensors.update({tensor.name: self._constant(tensor) for tensor in source.initializer})
        tensors.update({sparse.values.name: Tensor() for sparse in source.sparse_initializer})
        nodes = []
        for position, node in enumerate(source.node):
            place = f"{prefix}node {position}" + (f" ({node.name})" if node.name else "")
            if missing := [name for name in node.input if name and name not in tensors]:
                raise UnreadableModel(f"{place} reads {missing[0]!r}, which nothing defines")
            attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
            for name in filter(None, node.output):
                tensors[name] = self._output(node, attributes, declared.get(name, Tensor()), tensors)
            if node.op_type not in ("Constant", "ConstantOfShape"):
                nodes.append(self._node(node, attributes, place, tensors))
        return Graph([entry.name for entry in source.input], [entry.name for entry in source.output], nodes, tensors)

    def _output(
        self, node: onnx.NodeProto, attributes: dict[str, Any], declared: Tensor, tensors: ChainMap[str, Tensor]
    ) -> Tensor:
        op, operands = node.op_type, [tensors.get(name, Tensor()) for name in node.input]
        if op == "ConstantOfShape":
            fill = self._array(attributes["value"]) if attributes else np.zeros(1, np.float32)
            dtype = _dtype(attributes["value"].data_type) if attributes else "float32"
            return Tensor(dtype, declared.shape, fill.reshape(()))
        if op == "Constant":
            ((name, value),) = attributes.items()
            if name == "value":
                return self._constant(value)
            if name.startswith(("value_float", "value_int")):
                data = np.array(value, np.float32 if "float" in name else np.int64)
                return Tensor(data.dtype.name, data.shape, data)
        if op in ("QuantizeLinear", "DequantizeLinear") and (scale := operands[1].data) is not None:
            zero = operands[2] if len(operands) > 2 else Tensor("uint8")
            zero_point = np.zeros(()) if zero.data is None else zero.data
            if op == "QuantizeLinear":
                lowest_code = -(2 ** (int(zero.dtype[3:]) - 1)) if zero.dtype.startswith("int") else 0
                return Tensor("float32", declared.shape, range=Range.of(scale, zero_point, lowest_code))
            if operands[0].data is not None and not attributes.get("block_size"):
                numbers = dequantised(operands[0].data, scale, zero_point, attributes.get("axis", 1))
                return Tensor(operands[1].dtype, operands[0].shape, numbers)
        return declared if declared.dtype else replace(declared, dtype=_likely_dtype(op, attributes, operands))

    def _node(
        self, source: onnx.NodeProto, attributes: dict[str, Any], place: str, tensors: ChainMap[str, Tensor]
    ) -> Node:
        op, inputs = source.op_type, list(source.input)
        bodies = [
            self.graph(value, tensors, f"{place}, {name}, ")
            for name, value in attributes.items()
            if isinstance(value, onnx.GraphProto)
        ]
        node = Node(op, _KINDS.get(op, Kind.UNKNOWN), place, inputs, list(source.output), bodies=bodies)
        if op == "If":
            return replace(node, inputs=[])
        if op == "Loop":  # the trip count and the condition carry no mask
            body = replace(bodies[0], inputs=bodies[0].inputs[2:], outputs=bodies[0].outputs[1:])
            return replace(node, inputs=inputs[2:], bodies=[body], carried=len(inputs[2:]))
        if op == "Scan":
            return replace(node, carried=len(inputs) - attributes["num_scan_inputs"])
        if op in _PREDICATES and attributes.get("detect_negative", 1):
            return replace(node, predicate=np.isneginf if not attributes.get("detect_positive", 1) else _PREDICATES[op])
        if op == "Relu":
            return replace(node, bounds=(0, np.inf))
        if op == "Clip" and attributes:
            return replace(node, bounds=(attributes.get("min", -np.inf), attributes.get("max", np.inf)))
        if op == "DequantizeLinear" and tensors[inputs[0]].range is None:  # codes, not the numbers they stand for
            return replace(node, kind=Kind.ORDINARY)
        if op.startswith("Scatter") and attributes.get("reduction", b"none") != b"none":
            return replace(node, kind=Kind.UNKNOWN)
        if node.kind in (Kind.SOFTMAX, Kind.LOG_SOFTMAX, Kind.LARGEST):
            return replace(node, axis=self._row_axis(op, attributes, [tensors.get(name, Tensor()) for name in inputs]))
        return node

    def _row_axis(self, op: str, attributes: dict[str, Any], operands: list[Tensor]) -> int | None:
        flattens = "Softmax" in op and self._opset < 13  # then a row spans every axis from the given one on
        axes = [attributes.get("axis", 1 if flattens else -1)]
        if op.startswith("Reduce"):
            given = operands[1].data if len(operands) > 1 else None
            axes = attributes.get("axes", []) if given is None else given.ravel().tolist()
        if len(axes) != 1 or (axes[0] >= 0 and operands[0].shape is None):
            return None
        axis = axes[0] - len(operands[0].shape or ()) if axes[0] >= 0 else axes[0]
        return None if flattens and axis != -1 else axis

    def _constant(self, tensor: onnx.TensorProto) -> Tensor:
        data = None if tensor.data_type == onnx.TensorProto.STRING else self._array(tensor)
        return Tensor(_dtype(tensor.data_type), tuple(tensor.dims), data)

    def _array(self, tensor: onnx.TensorProto) -> np.ndarray:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            array = numpy_helper.to_array(tensor)
        elif not tensor.external_data:
            return self._weights[tensor.name]
        else:
            array = self._external(tensor)
        # NumPy's reductions are missing or very slow for bfloat16, the 8-bit floats and the 4-bit integers.
        return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)

    def _external(self, tensor: onnx.TensorProto) -> np.ndarray:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = Path(entries["location"])
        if location.is_absolute() or ".." in location.parts:
            raise UnreadableModel(f"its external data {location} lies outside its folder")
        file, offset = self._folder / location, int(entries.get("offset", 0))
        if not file.is_file():
            raise UnreadableModel(f"its external data {location} is missing")
        length = int(entries.get("length", file.stat().st_size - offset))
        if length < 0 or offset + length > file.stat().st_size:
            raise UnreadableModel(f"its external data {location} is truncated")
        raw = np.asarray(np.memmap(file, np.uint8, "r", offset, length)) if length else np.empty(0, np.uint8)
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        if dtype.isbuiltin == 1:
            return raw[: math.prod(tensor.dims) * dtype.itemsize].view(dtype).reshape(tensor.dims)
        packed = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw.tobytes())
        return numpy_helper.to_array(packed)


def _dtype(code: int) -> str:
    return helper.tensor_dtype_to_np_dtype(code).name if code else ""


def _declared(entry: onnx.ValueInfoProto) -> Tensor:
    layout = entry.type.tensor_type
    sizes = tuple(size.dim_value if size.HasField("dim_value") else -1 for size in layout.shape.dim)
    return Tensor(_dtype(layout.elem_type), sizes if layout.HasField("shape") else None)


def _likely_dtype(op: str, attributes: dict[str, Any], operands: list[Tensor]) -> str:
    """Type inference stops at the first op of a vendor's domain."""
    if op == "Cast":
        return _dtype(attributes["to"])
    if op in _TESTS.split():
        return "bool"
    if op in ("Where", "CastLike"):
        return operands[1].dtype
    if op in ("Shape", "Size", "ArgMax", "ArgMin", "NonZero"):
        return "int64"
    return next((operand.dtype for operand in operands if "float" in operand.dtype), "")
