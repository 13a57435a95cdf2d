"""What is known about a tensor without running the graph."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

EXTREME = 9e3  # just under the mildest fill in use, −1e4, which bfloat16 rounds to −9984
MOST_ELEMENTS = 1 << 20  # of a larger tensor only the values are kept, not their places
_MOST_OPTIONS = 6
_FEWEST_WEIGHTS = 1 << 16

ORDINARY = np.array(np.nan)


@dataclass(frozen=True, eq=False)
class Value:
    """Each element of the tensor equals that element of one of `options`, which broadcast to its shape.

    NaN in an option stands for any ordinary number, zero included. So a constant has one option, and
    `where(input, x, −inf)` has two scalar ones: NaN and −inf.
    """

    options: tuple[np.ndarray, ...]
    origin: str = ""  # the op that first read the extreme constant behind this value
    holds_nan: bool = False  # a constant with a real NaN in it
    test_of: tuple[Value, Callable[[np.ndarray], np.ndarray]] | None = None  # for a condition such as `x == −inf`

    @classmethod
    def of(cls, options: Iterable[np.ndarray | float]) -> Value:
        distinct: list[np.ndarray] = []
        for option in map(_simplest, options):
            if not _is_among(option, distinct):
                distinct.append(option)
        if not _fit_together(distinct):
            return cls(tuple(distinct)).anywhere
        if len(distinct) > _MOST_OPTIONS:
            return cls.of(_representatives(np.stack(np.broadcast_arrays(*distinct))))
        return cls(tuple(distinct)) if distinct else UNKNOWN

    @classmethod
    def constant(cls, data: np.ndarray) -> Value:
        if not data.size or _is_weights(data):
            return UNKNOWN
        options = (data,) if data.size <= MOST_ELEMENTS else cls((data,)).anywhere.options
        return cls(options, holds_nan=bool(np.isnan(data.min())))

    @cached_property
    def lowest(self) -> float:
        """The lowest known number, or NaN if no number is known."""
        return float(np.fmin.reduce([float(np.fmin.reduce(option, axis=None)) for option in self.options]))

    @cached_property
    def highest(self) -> float:
        return float(np.fmax.reduce([float(np.fmax.reduce(option, axis=None)) for option in self.options]))

    @property
    def masks(self) -> bool:
        return self.lowest <= -EXTREME

    @property
    def is_extreme(self) -> bool:
        return self.masks or self.highest >= EXTREME

    @property
    def may_be_ordinary(self) -> bool:
        return any(np.isnan(option).any() for option in self.options)

    @property
    def is_one_number(self) -> bool:
        return len(self.options) == 1 and self.options[0].size == 1 and not self.may_be_ordinary

    @cached_property
    def anywhere(self) -> Value:
        """The same numbers at unknown places: all that survives a slice or a gather."""
        if not self.is_extreme and max(option.size for option in self.options) > _FEWEST_WEIGHTS:
            return UNKNOWN
        numbers = np.unique(np.concatenate([np.unique(option).astype(np.float64) for option in self.options]))
        return Value.of(numbers if len(numbers) <= _MOST_OPTIONS else _representatives(numbers))

    def masked_rows(self, axis: int | None, *, surely: bool, at_most: float = -EXTREME) -> bool:
        """Whether some row along `axis` is sure to be, or else may be, all at or below `at_most`."""
        masked = [np.asarray(option, np.float64) <= at_most for option in self.options]
        cells = np.asarray((np.all if surely else np.any)(np.broadcast_arrays(*masked), axis=0))
        if axis is None:
            return bool(cells.all() if surely else cells.any())
        return bool((cells.all(axis) if -axis <= cells.ndim else cells).any())


UNKNOWN = Value((ORDINARY,))
EITHER_TRUTH = Value((np.array(0.0), np.array(1.0)))


def join(values: Iterable[Value]) -> Value:
    return Value.of(option for value in values for option in value.options)


def combine(operation: Callable[..., Iterable[np.ndarray]], operands: Sequence[Value]) -> Value:
    """Apply an elementwise operation, which may have several outcomes, to every choice of options."""
    if not _fit_together([option for operand in operands for option in operand.options]):
        operands = [operand.anywhere for operand in operands]
    options = []
    for operand in operands:
        options.append([np.asarray(option, np.float64) for option in operand.options])
    return Value.of(outcome for choice in itertools.product(*options) for outcome in operation(*choice))


def widen(before: Value, after: Value) -> Value:
    """Join two passes of a loop. Ordinary numbers that differ, such as a counter's, become unknown."""
    if _same(before, after):
        return before
    both = join([before, after])
    widened = Value.of(_representatives(np.stack(np.broadcast_arrays(*both.options))))
    return before if _same(before, widened) else widened


def _same(first: Value, second: Value) -> bool:
    if len(first.options) != len(second.options):
        return False
    return all(_is_among(option, second.options) for option in first.options)


def _is_among(option: np.ndarray, others: Iterable[np.ndarray]) -> bool:
    return any(np.array_equal(option, other, equal_nan=True) for other in others)


def _is_weights(data: np.ndarray) -> bool:
    """Large, varied and free of extremes: nearly all of a model's bytes, so they are passed over only twice."""
    if data.size < _FEWEST_WEIGHTS or data.dtype.kind != "f" or len(np.unique(data.flat[:256])) <= _MOST_OPTIONS:
        return False
    # Floats of one sign sort like their bits, NaN last, and NumPy compares float16 slowly.
    signed, unsigned = f"i{data.itemsize}", f"u{data.itemsize}"
    limits = np.array([EXTREME, -EXTREME], data.dtype)
    return data.view(signed).max() < limits.view(signed)[0] and data.view(unsigned).max() < limits.view(unsigned)[1]


def _simplest(option: np.ndarray | float) -> np.ndarray:
    array = np.asarray(option, np.float64)
    if not array.size:
        return ORDINARY
    first = array.flat[0]
    like_first = np.isnan(array) if np.isnan(first) else array == first
    return np.array(first) if like_first.all() else array


def _fit_together(options: Sequence[np.ndarray]) -> bool:
    try:
        return math.prod(np.broadcast_shapes(*(option.shape for option in options))) <= MOST_ELEMENTS
    except ValueError:
        return False


def _representatives(stack: np.ndarray) -> list[np.ndarray]:
    """Reduce the first axis to five options: one ordinary, and the worst finite and infinite one of each sign."""
    ordinary = ~(np.abs(stack) >= EXTREME)
    low, high = np.where(ordinary, stack, np.inf).min(axis=0), np.where(ordinary, stack, -np.inf).max(axis=0)
    usual = np.where(ordinary.any(axis=0), np.where(low == high, low, np.nan), stack[0])
    known, finite = np.where(ordinary, 0, stack), np.where(ordinary | np.isinf(stack), 0, stack)
    worst = [known.min(axis=0), finite.min(axis=0), finite.max(axis=0), known.max(axis=0)]
    return [usual, *(np.where(option == 0, usual, option) for option in worst)]
