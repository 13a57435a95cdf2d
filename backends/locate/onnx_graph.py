"""The first bad node of an `.onnx` file, found by running its nodes one at a time on ONNX Runtime.

A whole session would fuse nodes, hide what happens inside If and Loop, and return nothing once a node fails.
"""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx import helper, numpy_helper

from .blame import Found, blame

Scope = ChainMap[str, Any]  # a name's array, list of arrays (a sequence) or initializer not read yet


def first_bad_op(path: str, inputs: dict[str, np.ndarray], signature: str | None = None) -> dict[str, Any] | None:
    """Return the first bad node's `op`, `place` and `iteration` with what `blame` says of it, or None if none is bad.

    `iteration` counts from 0 in the outermost loop around the node. None is returned only if every node that ran
    was seen: a graph that fails or cannot be replayed before any node goes bad raises `RuntimeError`. ONNX files
    have one entry point, so `signature` is not used.
    """
    model = onnx.load(path, load_external_data=False)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    names = {entry.name for entry in model.graph.input}
    required = names - {tensor.name for tensor in model.graph.initializer}
    if not required <= set(inputs) <= names:
        raise ValueError(f"the graph takes the inputs {sorted(required)}, not {sorted(inputs)}")
    arguments = {name: np.asarray(value) for name, value in inputs.items()}
    try:
        _Replay(model, Path(path).parent).call(model.graph, arguments, ChainMap(), "", None)
    except Found as found:
        return found.report
    return None


class _Replay:
    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        self._model, self._folder = model, folder
        self._sessions: dict[bytes, onnxruntime.InferenceSession] = {}

    def call(
        self, graph: onnx.GraphProto, arguments: dict[str, Any], outer: Scope, prefix: str, iteration: int | None
    ) -> list[Any]:
        """Run a graph's nodes in order. Return its outputs, or raise `Found`."""
        scope = outer.new_child({tensor.name: tensor for tensor in graph.initializer} | arguments)
        results = [entry.name for entry in graph.output]
        last_reader = {name: at for at, node in enumerate(graph.node) for name in _names_read(node)}
        for at, node in enumerate(graph.node):
            place = f"{prefix}node {at}" + (f" ({node.name})" if node.name else "")
            outputs = self._run(node, scope, place, iteration)
            scope.update(zip(node.output, outputs, strict=False))
            for name in node.input:
                if last_reader[name] == at and name not in results:
                    scope.maps[0].pop(name, None)
        return [self._value(scope, name) for name in results]

    def _run(self, node: onnx.NodeProto, scope: Scope, place: str, iteration: int | None) -> list[Any]:
        inputs = [self._value(scope, name) for name in node.input]
        bodies = {attribute.name: attribute.g for attribute in node.attribute if attribute.HasField("g")}
        if node.op_type == "If":
            branch = "then_branch" if inputs[0].item() else "else_branch"
            return self.call(bodies[branch], {}, scope, f"{place}, {branch}, ", iteration)
        if node.op_type == "Loop":
            return self._loop(bodies["body"], inputs, scope, f"{place}, body, ", iteration)
        if bodies:
            raise RuntimeError(f"cannot look inside {node.op_type} at {place}")
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            return [node.attribute[0].t]
        if node.op_type == "SequenceEmpty":  # its element type is that of whatever is inserted
            return [[]]
        try:
            outputs = self._execute(node, inputs)
        except Exception as failure:  # ONNX Runtime's errors share no narrower base
            raise RuntimeError(f"{node.op_type} failed at {place}: {failure}") from failure
        cause = None if node.op_type == "Constant" else blame(node.op_type, _arrays(inputs), _arrays(outputs))
        if cause:
            raise Found({"op": node.op_type, "place": place, **cause, "iteration": iteration})
        return outputs

    def _loop(
        self, body: onnx.GraphProto, inputs: list[Any], scope: Scope, prefix: str, iteration: int | None
    ) -> list[Any]:
        limit, condition, *state = inputs
        going = np.array(True) if condition is None else condition
        names = [entry.name for entry in body.input]
        scanned: list[list[np.ndarray]] = [[] for _ in body.output[1 + len(state) :]]
        for count in itertools.count() if limit is None else range(limit.item()):
            if not going.item():
                break
            arguments = dict(zip(names, [np.array(count, np.int64), going, *state], strict=True))
            going, *outputs = self.call(body, arguments, scope, prefix, count if iteration is None else iteration)
            state = outputs[: len(state)]
            for rows, row in zip(scanned, outputs[len(state) :], strict=True):
                rows.append(row)
        declared = [entry.type.tensor_type.elem_type for entry in body.output[1 + len(state) :]]
        return state + [
            np.stack(rows) if rows else np.empty(0, helper.tensor_dtype_to_np_dtype(kind or onnx.TensorProto.FLOAT))
            for rows, kind in zip(scanned, declared, strict=True)
        ]

    def _value(self, scope: Scope, name: str) -> Any:
        value = scope[name] if name else None
        if not isinstance(value, onnx.TensorProto):
            return value
        stored = onnx.TensorProto()
        stored.CopyFrom(value)  # reading external data would otherwise keep it in the model
        return numpy_helper.to_array(stored, str(self._folder))

    def _execute(self, node: onnx.NodeProto, inputs: list[Any]) -> list[Any]:
        """Nodes that differ only in names and shapes share a session."""
        names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
        results = [f"out{i}" if name else "" for i, name in enumerate(node.output)]
        alone = helper.make_node(node.op_type, names, results, domain=node.domain)
        alone.attribute.extend(node.attribute)
        given = {name: value for name, value in zip(names, inputs, strict=True) if name}
        # Packed weights such as int4 have no NumPy type that a session accepts.
        packed = {name: v for name, v in given.items() if isinstance(v, np.ndarray) and v.dtype.kind == "V"}
        feeds = {name: value for name, value in given.items() if name not in packed}
        graph = helper.make_graph(
            [alone],
            "node",
            [_declare(name, value, inputs) for name, value in feeds.items()],
            [onnx.ValueInfoProto(name=name) for name in results if name],
            [numpy_helper.from_array(value, name) for name, value in packed.items()],
        )
        model = helper.make_model(graph, opset_imports=self._model.opset_import, ir_version=self._model.ir_version)
        key = model.SerializeToString()
        if key not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            options.enable_cpu_mem_arena = False
            options.log_severity_level = 4
            self._sessions[key] = onnxruntime.InferenceSession(key, options, providers=["CPUExecutionProvider"])
        outputs = iter(self._sessions[key].run(None, feeds))
        return [next(outputs) if name else None for name in results]


def _declare(name: str, value: Any, siblings: list[Any]) -> onnx.ValueInfoProto:
    if isinstance(value, list):
        dtype = next((array.dtype for array in _arrays([*value, *siblings])), np.dtype(np.float32))
        return helper.make_tensor_sequence_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None)
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)


def _arrays(values: Sequence[Any]) -> list[np.ndarray]:
    flat = itertools.chain.from_iterable(value if isinstance(value, list) else [value] for value in values)
    return [value for value in flat if isinstance(value, np.ndarray)]


def _names_read(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and all that its subgraphs may take from the scope around them."""
    names = list(node.input)
    for attribute in node.attribute:
        names += [entry.name for entry in attribute.g.output]
        names += [name for inner in attribute.g.node for name in _names_read(inner)]
    return names
