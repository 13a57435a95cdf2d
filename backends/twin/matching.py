"""Finds each of a checkpoint's matrices among the tensors of a converted file, by its values.

Names would not do: converters drop them, and also transpose, fuse and rescale matrices, and interleave rotary pairs.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SAMPLED = 32  # how many rows and columns are sampled to find candidate matches
ALIKE = 0.5  # the least correlation of a match
MOST_PARTS = 64  # of a fused tensor


@dataclass(frozen=True, eq=False)
class Stored:
    """A tensor of the file, as decodebench/weights lays it out."""

    values: np.ndarray
    name: str
    file: str
    input_scales: str | None
    step: float | None = None
    largest_step: float | None = None


@dataclass(frozen=True)
class Part:
    """The rows of a stored tensor that may be one matrix."""

    stored: Stored
    view: np.ndarray
    rows: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return np.array(self.view[self.rows])


def read_stored(folder: Path) -> list[Stored]:
    index: dict[str, dict[str, Any]] = json.loads((folder / "index.json").read_text())
    return [Stored(np.load(folder / f"{key}.npy", mmap_mode="r"), **entry) for key, entry in index.items()]


class Finder:
    def __init__(self, stored: list[Stored], head_size: int) -> None:
        self._stored, self._head_size = stored, head_size
        self._by_shape: dict[tuple[int, ...], tuple[list[Part], np.ndarray]] = {}

    def like(self, matrix: np.ndarray) -> list[Part]:
        """The best part of each stored tensor that resembles the matrix, the most alike first."""
        if matrix.shape not in self._by_shape:
            parts = list(self.parts(*matrix.shape))
            self._by_shape[matrix.shape] = parts, np.array([_sample(each.view, each.rows) for each in parts])
        parts, samples = self._by_shape[matrix.shape]
        likeness = samples @ _sample(matrix, np.arange(len(matrix))) if parts else np.zeros(0)
        found: dict[Stored, Part] = {}
        for at in np.argsort(-likeness):
            if likeness[at] > ALIKE:
                found.setdefault(parts[at].stored, parts[at])
        return list(found.values())

    def parts(self, height: int, width: int) -> Iterator[Part]:
        for stored in self._stored:
            for view in _as_matrices(stored.values, width):
                for start in starts(height, len(view)) if view.shape[1] == width else ():
                    yield from (Part(stored, view, start + order) for order in self.orders(height))

    def orders(self, height: int) -> Iterator[np.ndarray]:
        """Row orders to try: unchanged, and with each head's halves interleaved, as in GGUF's queries and keys."""
        yield np.arange(height)
        if self._head_size % 2 == 0 and height % self._head_size == 0:
            yield np.arange(height).reshape(-1, self._head_size // 2, 2).swapaxes(1, 2).ravel()


def starts(length: int, whole: int) -> list[int]:
    """Where a part may begin in a tensor that is fused or padded."""
    stride = math.gcd(length, whole)
    if length > whole or whole > MOST_PARTS * length:
        return []
    return list(range(0, whole - length + 1, stride)) if whole <= MOST_PARTS * stride else [0]


def _as_matrices(values: np.ndarray, width: int) -> Iterator[np.ndarray]:
    values = values.squeeze()
    if values.ndim == 2:
        yield from (values, values.T)
    elif values.ndim == 3:  # a convolution's channels may come last, and attention's heads may be apart
        for each in (values, values.swapaxes(1, 2), values.T):
            if each[0].size == width:
                yield each.reshape(len(each), width)


def _sample(view: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A grid of the matrix's values as a unit vector. Columns are normalised, so their scales do not matter."""

    def spread(count: int) -> np.ndarray:
        return np.linspace(0, count - 1, min(count, SAMPLED)).astype(int)

    values = np.nan_to_num(
        view[np.ix_(rows[spread(len(rows))], spread(view.shape[1]))].astype(float), posinf=0, neginf=0
    )
    values /= np.maximum(np.linalg.norm(values, axis=0), 1e-30)
    return np.asarray(values.ravel() / math.sqrt(values.shape[1]))
