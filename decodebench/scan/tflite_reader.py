"""Read a `.tflite` flatbuffer into graphs. Constants stay in the mapped file."""

from __future__ import annotations

import math
import mmap
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tflite

from .graph import Graph, Kind, Node, Range, Tensor, UnreadableModel, dequantised, kinds_by_op

_KINDS = kinds_by_op(
    {
        Kind.ADD: "ADD ADD_N STABLEHLO_ADD",
        Kind.SUB: "SUB STABLEHLO_SUBTRACT",
        Kind.MUL: "MUL STABLEHLO_MULTIPLY",
        Kind.DIV: "DIV STABLEHLO_DIVIDE",
        Kind.MAX: "MAXIMUM STABLEHLO_MAXIMUM",
        Kind.MIN: "MINIMUM STABLEHLO_MINIMUM",
        Kind.NEG: "NEG",
        Kind.ABS: "ABS",
        Kind.LOG: "LOG",
        Kind.NOT: "LOGICAL_NOT",
        Kind.SELECT: "SELECT SELECT_V2 STABLEHLO_SELECT",
        Kind.CAST: "CAST STABLEHLO_CONVERT",
        Kind.COPY: "BROADCAST_TO FILL QUANTIZE DEQUANTIZE RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1",
        Kind.RESHAPE: "RESHAPE SQUEEZE EXPAND_DIMS",
        Kind.MOVE: """CONCATENATION PACK UNPACK SPLIT SPLIT_V SLICE STRIDED_SLICE GATHER GATHER_ND TILE TRANSPOSE
            REVERSE_V2 REVERSE_SEQUENCE PADV2 MIRROR_PAD ONE_HOT DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP REDUCE_MIN
            SPARSE_TO_DENSE MATRIX_SET_DIAG MAX_POOL_2D STABLEHLO_GATHER STABLEHLO_PAD""",
        Kind.PAD: "PAD MATRIX_DIAG DENSIFY",
        Kind.SCATTER: "SCATTER_ND",
        Kind.SUM: "SUM MEAN CUMSUM",
        Kind.LARGEST: "REDUCE_MAX TOPK_V2",
        Kind.SOFTMAX: "SOFTMAX",
        Kind.LOG_SOFTMAX: "LOG_SOFTMAX",
        Kind.MIX: """FULLY_CONNECTED BATCH_MATMUL CONV_2D CONV_3D DEPTHWISE_CONV_2D TRANSPOSE_CONV L2_NORMALIZATION
            SQUARED_DIFFERENCE REDUCE_PROD""",
        Kind.ORDINARY: "EXP LOGISTIC TANH SIGN ARG_MAX ARG_MIN SHAPE RANK ZEROS_LIKE WHERE MULTINOMIAL",
        Kind.TEST: "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL",
        Kind.BRANCH: "IF STABLEHLO_COMPOSITE",
        Kind.LOOP: "WHILE",
    }
)
_BOUNDS = {"RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_FUSING = {"ADD": tflite.AddOptions, "SUB": tflite.SubOptions, "MUL": tflite.MulOptions, "DIV": tflite.DivOptions}


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name.isupper()}


_OP_NAMES, _TYPE_NAMES = _names(tflite.BuiltinOperator), _names(tflite.TensorType)
_ACTIVATIONS = _names(tflite.ActivationFunctionType)
_NUMERIC = {"float16", "float32", "float64", "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"}


def read_tflite(path: Path) -> list[Graph]:
    """The subgraphs that no other calls: one for each signature."""
    with path.open("rb") as file:
        reader = _Reader(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    graphs = [reader.graph(index) for index in range(reader.model.SubgraphsLength())]
    if not graphs:
        raise UnreadableModel("it holds no graph")
    return [graph for index, graph in enumerate(graphs) if index not in reader.called]


class _Reader:
    def __init__(self, contents: mmap.mmap) -> None:
        self.model = tflite.Model.GetRootAs(contents)
        self.called: set[int] = set()
        self._buffers = [buffer_bytes(self.model.Buffers(i), contents) for i in range(self.model.BuffersLength())]
        self._ops = [_op_name(self.model.OperatorCodes(i)) for i in range(self.model.OperatorCodesLength())]
        self._graphs: dict[int, Graph | None] = {}
        self._arrays: dict[tuple[int, str, tuple[int, ...]], np.ndarray] = {}

    def graph(self, index: int) -> Graph:
        if index not in self._graphs and 0 <= index < self.model.SubgraphsLength():
            self._graphs[index] = None
            source = self.model.Subgraphs(index)
            tensors = {f"{index}:{i}": self._tensor(source.Tensors(i)) for i in range(source.TensorsLength())}
            nodes = [self._node(source.Operators(i), index, i, tensors) for i in range(source.OperatorsLength())]
            self._graphs[index] = Graph(*_ends(source, index, tensors), _with_scatters_marked(nodes), tensors)
        graph = self._graphs.get(index)
        if graph is None:
            raise UnreadableModel(f"subgraph {index} is missing or calls itself")
        return graph

    def _tensor(self, source: Any) -> Tensor:
        dtype = _TYPE_NAMES.get(source.Type(), "other").lower()
        stored = tuple(_integers(source.ShapeAsNumpy()))
        shape = tuple(_integers(source.ShapeSignatureAsNumpy())) or stored
        data = self._data(source, dtype, stored)
        codes = source.Quantization()
        if codes is None or not codes.ScaleLength() or "int" not in dtype:
            return Tensor(dtype, shape, data)
        scale = codes.ScaleAsNumpy()
        zero_point = codes.ZeroPointAsNumpy() if codes.ZeroPointLength() else np.zeros(1)
        if data is not None:
            data = dequantised(data, scale, zero_point, codes.QuantizedDimension())
        lowest_code = int(np.iinfo(dtype).min) if dtype in _NUMERIC else 0
        return Tensor("float32", shape, data, Range.of(scale, zero_point, lowest_code))

    def _data(self, source: Any, dtype: str, shape: tuple[int, ...]) -> np.ndarray | None:
        raw = self._buffers[source.Buffer()] if self._buffers else None
        if raw is None or dtype not in {*_NUMERIC, "bfloat16"}:
            return None
        key = (source.Buffer(), dtype, shape)  # signatures share their weights, which are then looked at once
        if key not in self._arrays:
            flat = (raw.view("<u2").astype("<u4") << 16).view("<f4") if dtype == "bfloat16" else raw.view(dtype)
            self._arrays[key] = flat if source.Sparsity() else flat[: math.prod(shape)].reshape(shape)
        return self._arrays[key]

    def _node(self, source: Any, subgraph: int, position: int, tensors: dict[str, Tensor]) -> Node:
        op = self._ops[source.OpcodeIndex()]
        kind = _KINDS.get(op, Kind.UNKNOWN)
        inputs, outputs = _ends(source, subgraph, tensors)
        if kind is Kind.MIX and len(inputs) > 1 and tensors[inputs[1]].range and not tensors[inputs[0]].range:
            kind = Kind.QUANTISING  # int8 weights on float activations
        bounds = _BOUNDS.get(op)
        if op in _FUSING and source.BuiltinOptions():
            fused = _options(_FUSING[op], source.BuiltinOptions()).FusedActivationFunction()
            bounds = _BOUNDS.get(_ACTIVATIONS.get(fused, ""))
        callees = _callees(op, source)
        self.called.update(callees)
        return Node(
            op,
            kind,
            f"subgraph {subgraph}, op {position}",
            _operands(op, inputs),
            outputs,
            axis=_reduced_axis(tensors[inputs[0]], tensors[inputs[1]]) if op == "REDUCE_MAX" else -1,
            bounds=bounds,
            predicate=getattr(np, op.lower()) if kind is Kind.TEST else None,
            bodies=[self.graph(index) for index in callees],
            carried=len(inputs),
        )


def _operands(op: str, inputs: list[str]) -> list[str]:
    """An op's inputs as the rules take them."""
    if op == "SCATTER_ND":  # it scatters into zeros, and its last input is the shape
        return ["", *inputs[:2]]
    if op in ("IF", "FILL"):  # the first input is the condition, or the shape
        return inputs[1:]
    return inputs


def _with_scatters_marked(nodes: list[Node]) -> list[Node]:
    """The converter writes a scatter into x as `(1 − scatter(at, 1)) · x + scatter(at, updates)`."""
    makers = {name: node for node in nodes for name in node.outputs}

    def made_by(op: str, node: Node) -> list[Node]:
        return [makers[name] for name in node.inputs if name in makers and makers[name].op == op]

    def is_scatter(add: Node) -> bool:
        subtractions = [sub for mul in made_by("MUL", add) for sub in made_by("SUB", mul)]
        cleared = {scatter.inputs[1] for sub in subtractions for scatter in made_by("SCATTER_ND", sub)}
        return any(scatter.inputs[1] in cleared for scatter in made_by("SCATTER_ND", add))

    return [replace(node, exclusive=True) if node.op == "ADD" and is_scatter(node) else node for node in nodes]


def buffer_bytes(buffer: Any, contents: mmap.mmap) -> np.ndarray | None:
    if buffer.Offset() > 1:  # large models keep their buffers after the flatbuffer
        return np.frombuffer(contents, np.uint8, buffer.Size(), buffer.Offset())
    return buffer.DataAsNumpy() if buffer.DataLength() else None


def _op_name(code: Any) -> str:
    builtin = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    return code.CustomCode().decode() if code.CustomCode() else _OP_NAMES.get(builtin, f"BUILTIN_{builtin}")


def _integers(vector: np.ndarray | int) -> list[int]:
    return [] if isinstance(vector, int) else vector.tolist()  # an absent vector reads as 0


def _ends(source: Any, subgraph: int, tensors: dict[str, Tensor]) -> tuple[list[str], list[str]]:
    """The names of the inputs and outputs of an op or a subgraph."""

    def names(vector: np.ndarray | int) -> list[str]:
        return ["" if index == -1 else f"{subgraph}:{index}" for index in _integers(vector)]

    inputs, outputs = names(source.InputsAsNumpy()), names(source.OutputsAsNumpy())
    if any(name and name not in tensors for name in inputs + outputs):
        raise UnreadableModel(f"subgraph {subgraph} uses a tensor that it does not hold")
    return inputs, outputs


def _reduced_axis(operand: Tensor, axes: Tensor) -> int | None:
    if axes.data is None or axes.data.size != 1 or not operand.shape:
        return None
    return int(axes.data.item()) % len(operand.shape) - len(operand.shape)


def _callees(op: str, source: Any) -> list[int]:
    if op == "IF":
        options = _options(tflite.IfOptions, source.BuiltinOptions())
        return [options.ThenSubgraphIndex(), options.ElseSubgraphIndex()]
    if op == "WHILE":
        options = _options(tflite.WhileOptions, source.BuiltinOptions())
        return [options.BodySubgraphIndex(), options.CondSubgraphIndex()]
    if op == "STABLEHLO_COMPOSITE":
        return [_options(tflite.StableHLOCompositeOptions, source.BuiltinOptions2()).DecompositionSubgraphIndex()]
    return []


def _options(layout: Any, table: Any) -> Any:
    options = layout()
    options.Init(table.Bytes, table.Pos)
    return options
