"""Carry what is known of each tensor through a graph, its branches and its loops, and collect the hazards."""

from __future__ import annotations

import itertools
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from .graph import Graph, Kind, Node, Tensor
from .hazards import FIXES, Hazard
from .rules import Call, evaluate
from .values import EITHER_TRUTH, UNKNOWN, Value, join, widen

_MOST_PASSES = 8  # a fill that grows with every iteration never settles

Scope = ChainMap[str, Value]


def find_hazards(graphs: Iterable[Graph]) -> tuple[list[Hazard], int]:
    """The hazards and cautions in execution order, and how many ops were looked at. Inputs are taken as ordinary."""
    walk = _Walk()
    with np.errstate(all="ignore"):
        for graph in graphs:
            walk.call(graph, [], ChainMap())
    return list(walk.found.values()), len(walk.places)


class _Walk:
    def __init__(self) -> None:
        self.found: dict[tuple[str, str], Hazard] = {}
        self.places: set[str] = set()
        self._constants: dict[int, Value] = {}  # by the identity of the data, which subgraphs share

    def call(self, graph: Graph, arguments: Sequence[Value], outer: Scope) -> list[Value]:
        given = itertools.chain(arguments, itertools.repeat(UNKNOWN))
        scope = outer.new_child(dict(zip(graph.inputs, given, strict=False)))
        for node in graph.nodes:
            self.places.add(node.place)
            values = [self._value(graph, scope, name) for name in node.inputs]
            if node.kind is Kind.BRANCH:
                results = self._branch(node, values, scope)
            elif node.kind is Kind.LOOP:
                results = self._loop(node, values, scope)
            else:
                results = self._plain(graph, node, values, scope)
            scope.update((name, value) for name, value in zip(node.outputs, results, strict=False) if name)
        return [self._value(graph, scope, name) for name in graph.outputs]

    def _value(self, graph: Graph, scope: Scope, name: str) -> Value:
        tensor = graph.tensors.get(name, Tensor())
        if tensor.data is not None:
            if id(tensor.data) not in self._constants:
                self._constants[id(tensor.data)] = Value.constant(tensor.data)
            return self._constants[id(tensor.data)]
        value = scope.get(name, UNKNOWN)
        return EITHER_TRUTH if tensor.dtype == "bool" and value.may_be_ordinary else value

    def _plain(self, graph: Graph, node: Node, values: list[Value], scope: Scope) -> list[Value]:
        origin = _origin(values)

        def report(kind: str, action: str) -> None:
            hazard = Hazard(kind, node.op, node.place, f"{node.op} {action}", origin or None, FIXES[kind])
            self.found.setdefault((node.place, kind), hazard)

        for body in node.bodies:
            self.call(body, [], scope)
        inputs = [graph.tensors.get(name, Tensor()) for name in node.inputs]
        outputs = [graph.tensors.get(name, Tensor()) for name in node.outputs] or [Tensor()]
        result = evaluate(Call(node, values, inputs, outputs[0], report))
        if result.is_extreme and outputs[0].is_float:
            result = replace(result, origin=origin or f"{node.op} at {node.place}")
        return [result] + [result if output.is_float else UNKNOWN for output in outputs[1:]]

    def _branch(self, node: Node, values: list[Value], scope: Scope) -> list[Value]:
        outcomes = [self.call(body, values, scope) for body in node.bodies]
        return [replace(join(options), origin=_origin(options)) for options in zip(*outcomes, strict=True)]

    def _loop(self, node: Node, values: list[Value], scope: Scope) -> list[Value]:
        state, sliced = values[: node.carried], [value.anywhere for value in values[node.carried :]]
        for _ in range(_MOST_PASSES):
            results, *_conditions = [self.call(body, state + sliced, scope) for body in node.bodies]
            widened = [_widened(before, after) for before, after in zip(state, results, strict=False)]
            if widened == state:
                break
            state = widened
        return state + [replace(value.anywhere, origin=value.origin) for value in results[node.carried :]]


def _origin(values: Sequence[Value]) -> str:
    """Of the value with the worst mask."""
    return min((value for value in values if value.origin), key=lambda value: value.lowest, default=UNKNOWN).origin


def _widened(before: Value, after: Value) -> Value:
    widened = widen(before, after)
    return before if widened is before else replace(widened, origin=_origin([before, after]))
