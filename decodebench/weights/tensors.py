"""A file's tensor, widened to fp32."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

# How a runtime rounds the input of a product with an integer weight: to 8 bits, with a scale for each of these.
Scales = Literal["block", "row", "tensor"]


@dataclass(frozen=True)
class Weight:
    name: str
    values: np.ndarray
    steps: np.ndarray | None = None  # of an integer tensor: the distances between its representable values
    input_scales: Scales | None = None


def from_codes(
    name: str, codes: np.ndarray, scale: np.ndarray, zero: np.ndarray, axis: int, input_scales: Scales
) -> Weight:
    """Dequantises: (codes − zero) × scale. Zero and scale are scalars, vectors along `axis`, or one for each block."""

    def spread(part: np.ndarray) -> np.ndarray:
        part = np.asarray(part, np.float32)
        if part.size == 1:
            return part.reshape(())
        if part.ndim == 1:
            return part.reshape([-1 if each == axis % codes.ndim else 1 for each in range(codes.ndim)])
        block = -(-codes.shape[axis] // part.shape[axis])
        return part.repeat(block, axis).take(range(codes.shape[axis]), axis)

    values = (codes.astype(np.float32) - spread(zero)) * spread(scale)
    return Weight(name, values, np.abs(np.asarray(scale, np.float32)), input_scales)


def unpacked(data: np.ndarray, signed: bool) -> np.ndarray:
    """Unpacks each byte into two 4-bit codes along the last axis, the low half first."""
    codes = np.stack([data & 15, data >> 4], -1).reshape(*data.shape[:-1], -1).astype(np.int8)
    return (codes ^ 8) - 8 if signed else codes
