"""The format-neutral graph that both readers produce and the analysis walks."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

_FINE_SCALE = 0.1  # below this, no 8-bit or 16-bit code can stand for a mask


class UnreadableModel(Exception):
    """The file is missing, damaged or of another format."""


class Kind(enum.Enum):
    """What an op does with a mask value."""

    ADD = enum.auto()
    SUB = enum.auto()
    MUL = enum.auto()
    DIV = enum.auto()
    MAX = enum.auto()
    MIN = enum.auto()
    CLIP = enum.auto()  # value, lower bound, upper bound
    NEG = enum.auto()
    ABS = enum.auto()
    LOG = enum.auto()
    NOT = enum.auto()
    TEST = enum.auto()  # a comparison, named by the node's `predicate`
    SELECT = enum.auto()  # condition, if true, if false
    CAST = enum.auto()
    COPY = enum.auto()  # the first input, perhaps broadcast
    RESHAPE = enum.auto()
    MOVE = enum.auto()  # elements of the float inputs, at places not worked out
    PAD = enum.auto()  # the same, with zeros
    SCATTER = enum.auto()  # base (absent: updates are summed into zeros), indices, updates
    SUM = enum.auto()
    LARGEST = enum.auto()
    SOFTMAX = enum.auto()
    LOG_SOFTMAX = enum.auto()
    ATTENTION = enum.auto()
    MIX = enum.auto()  # weighs elements against each other: a matrix product, a convolution, a normalisation
    QUANTISING = enum.auto()  # takes a quantisation range from its input at run time
    ORDINARY = enum.auto()  # its output holds no mask, whatever came in
    UNKNOWN = enum.auto()
    BRANCH = enum.auto()  # one of `bodies` is called with the inputs
    LOOP = enum.auto()  # `bodies[0]` is called again and again; any others with the same inputs


@dataclass(frozen=True)
class Range:
    """What the codes of a quantised tensor can stand for."""

    low: float
    step: float

    @classmethod
    def of(cls, scale: np.ndarray, zero_point: np.ndarray, lowest_code: int) -> Range:
        step = float(np.max(scale))
        return cls(step * (lowest_code - float(np.max(zero_point))), step)


@dataclass(frozen=True)
class Tensor:
    dtype: str = ""  # NumPy's name; "float32" for a quantised tensor
    shape: tuple[int, ...] | None = None  # -1 for a size known only at run time
    data: np.ndarray | None = None  # of a constant; broadcasts to the shape
    range: Range | None = None

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype or not self.dtype

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        return None if self.shape is None or -1 in self.shape else self.shape


@dataclass(frozen=True)
class Node:
    op: str  # the format's own name
    kind: Kind
    place: str
    inputs: list[str]  # "" for an optional input that was left out
    outputs: list[str]
    axis: int | None = -1  # counted from the end; None where it is not known
    bounds: tuple[float, float] | None = None  # the output is clamped to these, as by a fused ReLU
    predicate: Callable[..., np.ndarray] | None = None
    exclusive: bool = False  # of a sum: at every place, one of the two terms is zero
    bodies: list[Graph] = field(default_factory=list)
    carried: int = 0  # how many of a loop's inputs its body hands on to the next iteration


@dataclass(frozen=True)
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]
    tensors: Mapping[str, Tensor]  # with those of the graphs around it, where it can see them


def kinds_by_op(ops_by_kind: Mapping[Kind, str]) -> dict[str, Kind]:
    return {op: kind for kind, ops in ops_by_kind.items() for op in ops.split()}


def dequantised(codes: np.ndarray, scale: np.ndarray, zero_point: np.ndarray, axis: int) -> np.ndarray | None:
    """The numbers in a quantised constant, or None for plain weights, which are not worth expanding."""
    if (np.abs(scale) < _FINE_SCALE).all():
        return None
    along_axis = [-1 if dimension == axis % codes.ndim else 1 for dimension in range(codes.ndim)]
    scale, zero_point = (part.reshape(along_axis) if part.ndim == 1 else part for part in (scale, zero_point))
    with np.errstate(all="ignore"):
        numbers = (codes.astype(np.float64) - zero_point.astype(np.float64)) * scale
    # Rounding can put the lowest code just beyond the float that it was made from.
    limit = float(np.finfo(np.float32).max)
    return np.where(np.isfinite(numbers), np.clip(numbers, -limit, limit), numbers)
