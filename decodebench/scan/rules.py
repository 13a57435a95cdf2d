"""For each kind of op: what its output may hold, and when a mask in its inputs does harm."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .graph import Kind, Node, Range, Tensor
from .hazards import number
from .values import EITHER_TRUTH, EXTREME, MOST_ELEMENTS, ORDINARY, UNKNOWN, Value, combine, join

# The least magnitude that rounds to infinity.
_OVERFLOWS_AT = {"float16": 65520.0, "bfloat16": 2.0**128 - 2.0**119, "float32": 2.0**128 - 2.0**103}
_LARGEST_INTEGER = 2.0**63
_COARSE_STEP = 1.0  # scores this far apart differ by a factor of e after a softmax


@dataclass(frozen=True)
class Call:
    """One op with what is known of its inputs."""

    node: Node
    values: list[Value]
    inputs: list[Tensor]
    output: Tensor
    report: Callable[[str, str], None]  # takes a kind of hazard and what the op does


def evaluate(call: Call) -> Value:
    """What the op's first output may hold. Where harm was reported the result is ordinary, so it is reported once."""
    if call.node.kind not in (Kind.SELECT, Kind.TEST, Kind.ORDINARY) and any(value.holds_nan for value in call.values):
        call.report("nan-constant", "reads a constant that holds NaN")
    result = _RULES[call.node.kind](call)
    if call.node.bounds:
        result = _clamped(result, *(Value.of([bound]) for bound in call.node.bounds))
    return _quantised(call, result, call.output.range) if call.output.range else result


def _extreme(array: np.ndarray) -> np.ndarray:
    return np.abs(array) >= EXTREME


def _first(array: np.ndarray, where: np.ndarray) -> str:
    return number(float(np.broadcast_to(array, where.shape)[where][0]))


def _without_overflow(call: Call, result: np.ndarray, kind: str, action: Callable[[np.ndarray], str]) -> np.ndarray:
    lost = np.isfinite(result) & (np.abs(result) >= _OVERFLOWS_AT.get(call.output.dtype, np.inf))
    if lost.any():
        call.report(kind, f"{action(lost)}, which overflows {call.output.dtype} to {_first(result * np.inf, lost)}")
    return np.where(lost, result * np.inf, result)


def _add(call: Call) -> Value:
    sign, symbol = (-1, "−") if call.node.kind is Kind.SUB else (1, "+")

    def add(left: np.ndarray, right: np.ndarray) -> Iterator[np.ndarray]:
        def action(where: np.ndarray) -> str:
            return f"can compute {_first(left, where)} {symbol} {_first(right, where)}"

        a, b = left, sign * right
        if call.node.exclusive:
            b = np.where(_extreme(a) & _extreme(b), 0, b)
        opposed = np.isinf(a) & (a == -b)
        if opposed.any():
            call.report("infinite-difference", f"{action(opposed)}, which is NaN")
        absorbed = (np.isnan(a) & _extreme(b)) | (np.isnan(b) & _extreme(a))
        result = _without_overflow(call, np.where(absorbed, np.fmax(a, b), a + b), "overflow", action)
        yield result
        if call.output.dtype == "float16":  # the only type whose minimum an ordinary score can push over the edge
            yield np.where(absorbed & (result <= float(np.finfo(np.float16).min)), -np.inf, result)

    return _fold(add, call.values)


def _multiply(call: Call) -> Value:
    def multiply(a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
        for factor, other in ((a, b), (b, a)):
            if (by_zero := np.isinf(factor) & (other == 0)).any():
                call.report("infinite-product", f"can compute 0 × {_first(factor, by_zero)}, which is NaN")
            elif (by_any := np.isinf(factor) & np.isnan(other)).any():
                call.report("infinite-product", f"can multiply {_first(factor, by_any)} by 0, which is NaN")
        exact = _without_overflow(call, a * b, "overflow", lambda at: f"can compute {_first(a, at)} × {_first(b, at)}")
        yield exact
        # An unknown factor of a fill is taken to be a 0/1 mask, or (mask − 1) if the fill is positive.
        fill = np.fmax(a, b)
        scaled = (np.isnan(a) | np.isnan(b)) & _extreme(fill) & np.isfinite(fill)
        yield np.where(scaled, fill, exact)
        yield np.where(scaled, -np.abs(fill), exact)

    return _fold(multiply, call.values)


def _divide(call: Call) -> Value:
    def divide(a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
        def action(where: np.ndarray) -> str:
            return f"can compute {_first(a, where)} / {_first(b, where)}"

        if (both := np.isinf(a) & np.isinf(b)).any():
            call.report("infinite-product", f"{action(both)}, which is NaN")
        yield _without_overflow(call, np.where(_extreme(a) & np.isnan(b), a, a / b), "overflow", action)

    return combine(divide, call.values[:2]) if call.output.is_float else UNKNOWN


def _fold(operation: Callable[..., Iterator[np.ndarray]], values: list[Value]) -> Value:
    result = values[0]
    for value in values[1:]:
        result = combine(operation, [result, value])
    return result


def _larger(a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
    yield np.where(np.fmax(a, b) >= EXTREME, np.fmax(a, b), np.maximum(a, b))


def _smaller(a: np.ndarray, b: np.ndarray) -> Iterator[np.ndarray]:
    yield -next(_larger(-a, -b))


def _clamped(value: Value, low: Value, high: Value) -> Value:
    return combine(_smaller, [combine(_larger, [value, low]), high])


def _clip(call: Call) -> Value:
    given = dict(enumerate(value if name else None for name, value in zip(call.node.inputs, call.values, strict=True)))
    return _clamped(call.values[0], given.get(1) or Value.of([-np.inf]), given.get(2) or Value.of([np.inf]))


def _unary(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[Call], Value]:
    return lambda call: combine(lambda array: [function(array)], call.values[:1])


def _select(call: Call) -> Value:
    def select(condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        return [np.where(condition != 0, a, b), np.where(np.nan_to_num(condition) != 0, a, b)]

    condition, if_true, if_false = call.values
    return combine(select, [condition, _given(if_true, condition, True), _given(if_false, condition, False)])


def _test(call: Call) -> Value:
    predicate, (value, *others) = call.node.predicate, call.values
    if predicate is None or not value.is_extreme or not all(other.is_one_number for other in others):
        return EITHER_TRUTH
    limits = [other.options[0].item() for other in others]
    return replace(EITHER_TRUTH, test_of=(value, lambda array: predicate(array, *limits)))


def _given(value: Value, condition: Value, truth: bool) -> Value:
    """What is left of a value where a test of it came out this way: `where(isinf(x), 0, x)` holds no infinity."""
    if condition.test_of is None or condition.test_of[0] is not value:
        return value
    return Value.of(np.where(condition.test_of[1](option) == truth, option, np.nan) for option in value.options)


def _cast(call: Call) -> Value:
    def cast(array: np.ndarray) -> Iterator[np.ndarray]:
        if call.output.is_float:
            yield _without_overflow(call, array, "narrowing-cast", lambda at: f"converts {_first(array, at)}")
        elif call.output.dtype == "bool":
            yield from (np.nan_to_num(array, nan=truth) != 0 for truth in (0, 1))
        else:
            if (lost := np.abs(array) > _LARGEST_INTEGER).any():
                call.report("narrowing-cast", f"converts {_first(array, lost)} to {call.output.dtype}: undefined")
            yield np.where(lost, np.nan, np.trunc(array))

    return combine(cast, call.values[:1])


def _reshape(call: Call) -> Value:
    value, before, after = call.values[0], call.inputs[0].static_shape, call.output.static_shape
    if all(option.ndim == 0 for option in value.options) or before is None or after is None:
        return value.anywhere
    if math.prod(before) > MOST_ELEMENTS:
        return value.anywhere
    try:
        return Value.of(np.broadcast_to(option, before).reshape(after) for option in value.options)
    except ValueError:  # the file declares shapes that it does not keep to
        return value.anywhere


def _move(call: Call) -> Value:
    if not call.output.is_float:
        return UNKNOWN
    operands = zip(call.node.inputs, call.values, call.inputs, strict=True)
    moved = [value.anywhere for name, value, tensor in operands if name and tensor.is_float] or [UNKNOWN]
    return join([*moved, Value.of([0.0])] if call.node.kind is Kind.PAD else moved)


def _scatter(call: Call) -> Value:
    summed = not call.node.inputs[0]
    base, indices, updates = Value.of([0.0]) if summed else call.values[0], call.values[1], call.values[2]
    shape, index_shape = call.output.static_shape, call.inputs[1].static_shape
    unplaced = join([base, updates.anywhere])
    if not shape or not index_shape or len(indices.options) > 1 or indices.may_be_ordinary:
        return unplaced
    if math.prod(shape) > MOST_ELEMENTS:
        return unplaced

    def scattered(start: np.ndarray, new: np.ndarray) -> np.ndarray:
        places = tuple(np.moveaxis(np.broadcast_to(indices.options[0], index_shape).astype(np.int64), -1, 0))
        result = np.broadcast_to(start, shape).astype(np.float64)
        if summed:
            np.add.at(result, places, new)
        else:
            result[places] = new
        return _without_overflow(call, result, "overflow", lambda _: "adds two fills at one index")

    try:
        return Value.of(scattered(start, new) for start in base.options for new in updates.options)
    except (IndexError, ValueError):  # constant indices out of range, in a branch that may never run
        return unplaced


def _overflows_twice(fill: float, call: Call) -> bool:
    return math.isfinite(fill) and -2 * fill >= _OVERFLOWS_AT.get(call.output.dtype, np.inf)


def _sum(call: Call) -> Value:
    value = call.values[0]
    if not value.masks:
        return UNKNOWN
    several = any(option.ndim == 0 or (option <= -EXTREME).sum() > 1 for option in value.options)
    if _overflows_twice(value.lowest, call) and several:
        call.report("overflow", f"adds up fills of {number(value.lowest)}, which overflows {call.output.dtype} to −inf")
    return Value.of([ORDINARY, value.lowest])


def _largest(call: Call) -> Value:
    value = call.values[0]
    if not value.masks or not value.masked_rows(call.node.axis, surely=True):
        return UNKNOWN
    return Value.of([ORDINARY, value.lowest])


def _softmax(call: Call) -> Value:
    axis = call.node.axis
    for value in call.values if call.node.kind is Kind.ATTENTION else call.values[:1]:
        if value.highest == np.inf:
            call.report("infinite-difference", "takes the softmax of +inf, which is NaN")
        elif not value.masks:
            continue
        elif value.masked_rows(axis, surely=True):
            outcome = "is NaN" if value.masked_rows(axis, surely=False, at_most=-np.inf) else "undoes the mask"
            call.report("masked-softmax", f"takes a softmax over a fully masked row, which {outcome}")
        elif value.masked_rows(axis, surely=False, at_most=-np.inf):
            call.report("maybe-masked-softmax", "gives NaN if the inputs leave a whole row at −inf")
    if call.node.kind is Kind.LOG_SOFTMAX:
        return combine(lambda array: [np.where(array <= -EXTREME, array, np.nan)], call.values[:1])
    return UNKNOWN


def _mix(call: Call) -> Value:
    for value in call.values:
        if np.isinf(value.lowest) or np.isinf(value.highest):
            infinity = number(value.lowest if np.isinf(value.lowest) else value.highest)
            call.report("infinite-product", f"weighs {infinity} against other elements, which gives NaN")
        elif _overflows_twice(value.lowest, call):
            call.report("overflow", f"weighs a fill of {number(value.lowest)}, which can overflow {call.output.dtype}")
    return UNKNOWN


def _quantising(call: Call) -> Value:
    if call.values[0].masks:
        fill = number(call.values[0].lowest)
        call.report("quantisation-range", f"stretches its quantisation range to {fill}, which erases ordinary values")
    return UNKNOWN


def _is_coarse(held: Range | None) -> bool:
    return held is not None and not (held.step <= _COARSE_STEP or held.low > -EXTREME)


def _quantised(call: Call, value: Value, held: Range) -> Value:
    """A mask alone can be quantised. It cannot share a range with scores, or fit in one made for them."""
    if not np.isfinite(held.step):
        call.report("quantisation-range", f"quantises with a scale of {number(held.step)}")
    elif value.masks and held.low > -EXTREME:
        fill, low = number(value.lowest), number(held.low)
        call.report("quantisation-range", f"clips a mask of {fill} to {low}, the low end of its quantisation range")
    elif _is_coarse(held) and value.may_be_ordinary:
        computed = [tensor for tensor in call.inputs if tensor.is_float and tensor.dtype and tensor.data is None]
        if not computed or not all(_is_coarse(tensor.range) for tensor in computed):  # else the harm is done already
            low, step = number(held.low), number(held.step)
            call.report("quantisation-range", f"quantises down to {low} in steps of {step}, which erases the scores")
    else:
        return value
    return UNKNOWN


def _unknown(call: Call) -> Value:
    if not call.output.is_float or not any(value.masks for value in call.values):
        return UNKNOWN
    call.report("not-followed", "reads a mask, and the scan does not know this op; the mask is assumed to pass through")
    return join([UNKNOWN, *(value.anywhere for value in call.values if value.masks)])


_RULES: dict[Kind, Callable[[Call], Value]] = {
    Kind.ADD: _add,
    Kind.SUB: _add,
    Kind.MUL: _multiply,
    Kind.DIV: _divide,
    Kind.MAX: lambda call: _fold(_larger, call.values),
    Kind.MIN: lambda call: _fold(_smaller, call.values),
    Kind.CLIP: _clip,
    Kind.NEG: _unary(np.negative),
    Kind.ABS: _unary(np.abs),
    Kind.LOG: _unary(np.log),
    Kind.NOT: _unary(lambda truth: 1 - truth),
    Kind.TEST: _test,
    Kind.SELECT: _select,
    Kind.CAST: _cast,
    Kind.COPY: lambda call: Value(call.values[0].options),
    Kind.RESHAPE: _reshape,
    Kind.MOVE: _move,
    Kind.PAD: _move,
    Kind.SCATTER: _scatter,
    Kind.SUM: _sum,
    Kind.LARGEST: _largest,
    Kind.SOFTMAX: _softmax,
    Kind.LOG_SOFTMAX: _softmax,
    Kind.ATTENTION: _softmax,
    Kind.MIX: _mix,
    Kind.QUANTISING: _quantising,
    Kind.ORDINARY: lambda call: UNKNOWN,
    Kind.UNKNOWN: _unknown,
}
