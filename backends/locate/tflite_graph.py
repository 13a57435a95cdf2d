"""The first bad op of a `.tflite` file, found by running it with every tensor kept.

The interpreter keeps only a loop's last iteration, and leaves garbage in branches not taken. So each IF, WHILE and
composite is replayed from its recorded inputs, one call of a subgraph at a time.
"""

from __future__ import annotations

import contextlib
import mmap
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as lite
from ai_edge_litert import schema_py_generated as schema

from .blame import Found, blame

_OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_FLOAT_TYPES = {schema.TensorType.FLOAT16, schema.TensorType.FLOAT32, schema.TensorType.FLOAT64}
_OPAQUE_TYPES = {schema.TensorType.RESOURCE, schema.TensorType.VARIANT}
_ABSENT = -1  # the index of an optional input that was left out


def first_bad_op(path: str, inputs: dict[str, np.ndarray], signature: str | None = None) -> dict[str, Any] | None:
    """Return the first bad op's `op`, `place` and `iteration` with what `blame` says of it, or None if none is bad.

    `iteration` counts from 0 in the outermost loop around the op. None is returned only if every op that ran was
    seen: a graph that fails or cannot be replayed before any op goes bad raises `RuntimeError`.
    """
    with Path(path).open("rb") as file:
        model = schema.Model.GetRootAs(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    index, names = _entry_point(model, signature)
    if set(names) != set(inputs):
        raise ValueError(f"the graph takes the inputs {sorted(names)}, not {sorted(inputs)}")
    arguments = [np.asarray(inputs[name]) for name in names]
    try:
        # XNNPACK first, as in a real run: it keeps a −inf that the builtin ADD and MUL clamp to the lowest float.
        with contextlib.suppress(RuntimeError):
            _Replay(path, model, delegated=True).call(index, arguments, None)
            return None
        # A delegate may reorder ops, so only without one is it known which of them ran before a failure.
        _Replay(path, model, delegated=False).call(index, arguments, None)
    except Found as found:
        return found.report
    return None


@dataclass(frozen=True)
class _Op:
    name: str
    inputs: list[int]
    outputs: list[int]
    callees: list[int]  # IF: then, else. WHILE: condition, body. A composite: its decomposition.


class _Subgraph:
    """One subgraph in an interpreter of its own: a caller rewires the tensors of the subgraphs that it runs."""

    def __init__(self, path: str, model: Any, index: int, delegated: bool) -> None:
        graph = model.Subgraphs(index)
        self.index = index
        self.inputs = [graph.Inputs(i) for i in range(graph.InputsLength())]
        self.outputs = [graph.Outputs(i) for i in range(graph.OutputsLength())]
        self.types = [graph.Tensors(i).Type() for i in range(graph.TensorsLength())]
        self.ops = [_read_op(model, graph.Operators(i)) for i in range(graph.OperatorsLength())]
        kernels = lite.OpResolverType.BUILTIN if delegated else lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it warns that keeping every tensor costs memory
            self._interpreter = lite.Interpreter(
                path,
                num_threads=1,
                experimental_preserve_all_tensors=True,
                experimental_op_resolver_type=kernels,
            )
        self._wrapper = self._interpreter._interpreter  # only the wrapper can run a subgraph without a signature

    def run(self, arguments: list[np.ndarray]) -> None:
        for tensor, value in zip(self.inputs, arguments, strict=True):
            if tuple(self._wrapper.TensorSize(tensor, self.index)) != value.shape:
                self._wrapper.ResizeInputTensor(tensor, np.array(value.shape, np.int32), False, self.index)
        self._wrapper.AllocateTensors(self.index)
        for tensor, value in zip(self.inputs, arguments, strict=True):
            if value.size:
                self._wrapper.SetTensor(tensor, value, self.index)
        self._wrapper.Invoke(self.index)

    def read(self, tensor: int) -> np.ndarray:
        if self.types[tensor] in _OPAQUE_TYPES:
            raise RuntimeError(f"subgraph {self.index} passes a variable or a tensor list, which cannot be replayed")
        shape = self._wrapper.TensorSize(tensor, self.index)
        if 0 in shape:  # an empty tensor has no buffer to read
            return np.empty(shape, self._wrapper.TensorType(tensor, self.index))
        return np.asarray(self._wrapper.GetTensor(tensor, self.index))

    def read_floats(self, tensors: list[int]) -> list[np.ndarray]:
        return [self.read(tensor) for tensor in tensors if tensor != _ABSENT and self.types[tensor] in _FLOAT_TYPES]


class _Replay:
    def __init__(self, path: str, model: Any, delegated: bool) -> None:
        self._path, self._model, self._delegated = path, model, delegated
        self._subgraphs: dict[int, _Subgraph] = {}

    def call(self, index: int, arguments: list[np.ndarray], iteration: int | None) -> list[np.ndarray]:
        """Run a subgraph and check its ops in order. Return its outputs, or raise `Found`."""
        if index not in self._subgraphs:
            self._subgraphs[index] = _Subgraph(self._path, self._model, index, self._delegated)
        graph = self._subgraphs[index]
        try:
            graph.run(arguments)
        except RuntimeError as failure:
            # A NaN often ends in an index out of bounds; the ops before that one did run.
            failed = re.findall(r"Node number (\d+) \([^)]*\) failed to invoke", str(failure))
            if failed and not self._delegated:
                self._check_until(graph, int(failed[-1]), iteration)
            raise
        for position in range(len(graph.ops)):
            self._check(graph, position, iteration)
        return [graph.read(tensor) for tensor in graph.outputs]

    def _check_until(self, graph: _Subgraph, failed: int, iteration: int | None) -> None:
        for position, op in enumerate(graph.ops[: failed + 1]):
            if position < failed or op.callees:
                self._check(graph, position, iteration)

    def _check(self, graph: _Subgraph, position: int, iteration: int | None) -> None:
        op = graph.ops[position]
        if op.callees:
            self._enter(op, [graph.read(tensor) for tensor in op.inputs], iteration)
            return
        outputs = graph.read_floats(op.outputs)
        if all(np.isfinite(output).all() for output in outputs):
            return
        cause = blame(op.name, graph.read_floats(op.inputs), outputs)
        if cause:
            raise Found(
                {"op": op.name, "place": f"subgraph {graph.index}, op {position}", **cause, "iteration": iteration}
            )

    def _enter(self, op: _Op, arguments: list[np.ndarray], iteration: int | None) -> None:
        if op.name == "IF":
            self.call(op.callees[0 if arguments[0].item() else 1], arguments[1:], iteration)
        elif op.name == "WHILE":
            condition, body = op.callees
            count = 0
            while self.call(condition, arguments, count if iteration is None else iteration)[0].item():
                arguments = self.call(body, arguments, count if iteration is None else iteration)
                count += 1
        else:
            self.call(op.callees[0], arguments, iteration)


def _entry_point(model: Any, signature: str | None) -> tuple[int, list[str]]:
    """The subgraph to run, and the names of its inputs in their order."""
    definitions = [model.SignatureDefs(i) for i in range(model.SignatureDefsLength())]
    by_key = {definition.SignatureKey().decode(): definition for definition in definitions}
    if signature is None and not by_key:
        graph = model.Subgraphs(0)
        return 0, [graph.Tensors(graph.Inputs(i)).Name().decode() for i in range(graph.InputsLength())]
    if signature is None and len(by_key) == 1:
        signature = next(iter(by_key))
    if signature not in by_key:
        raise ValueError(f"name one of the file's signatures {sorted(by_key)}, not {signature!r}")
    definition = by_key[signature]
    entries = [definition.Inputs(i) for i in range(definition.InputsLength())]
    names = {entry.TensorIndex(): entry.Name().decode() for entry in entries}
    graph = model.Subgraphs(definition.SubgraphIndex())
    return definition.SubgraphIndex(), [names[graph.Inputs(i)] for i in range(graph.InputsLength())]


def _read_op(model: Any, operator: Any) -> _Op:
    code = model.OperatorCodes(operator.OpcodeIndex())
    builtin = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
    name = code.CustomCode().decode() if code.CustomCode() else _OP_NAMES.get(builtin, f"BUILTIN_{builtin}")
    callees = []
    if name == "IF":
        options = _options(schema.IfOptions(), operator.BuiltinOptions())
        callees = [options.ThenSubgraphIndex(), options.ElseSubgraphIndex()]
    elif name == "WHILE":
        options = _options(schema.WhileOptions(), operator.BuiltinOptions())
        callees = [options.CondSubgraphIndex(), options.BodySubgraphIndex()]
    elif name == "STABLEHLO_COMPOSITE":
        options = _options(schema.StableHLOCompositeOptions(), operator.BuiltinOptions2())
        callees = [options.DecompositionSubgraphIndex()]
    inputs = [operator.Inputs(i) for i in range(operator.InputsLength())]
    return _Op(name, inputs, [operator.Outputs(i) for i in range(operator.OutputsLength())], callees)


def _options(options: Any, table: Any) -> Any:
    options.Init(table.Bytes, table.Pos)
    return options
