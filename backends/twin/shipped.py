"""Checks a converted file's weights against the checkpoint's, so a broken conversion cannot vouch for itself."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .matching import Finder, Part, Stored, read_stored, starts
from .rounding import weight_in

MOST_OF_A_STEP = 0.6  # rounding to the nearest code leaves 0.29 of a step
TIMES_DECLARED = 2.5  # for a tensor of floats: times the error that the declared precision usually has
MOSTLY_LOST = 0.9  # of a matrix's RMS; an error this large shows no likeness at all
EVEN = 0.03  # scales that differ by less than this count as one factor


@dataclass
class Taken:
    """One of the checkpoint's matrices as the file has it, with any folded scales taken out again."""

    stored: Stored
    values: np.ndarray | None  # None if it equals the checkpoint's
    error: float  # the root mean square of its difference, over that of the checkpoint's
    fold: str = ""  # "inputs", "outputs" or "factor"
    other: Taken | None = None  # the coarsest copy, if the files have several roundings of it and any may run


@dataclass
class Shipped:
    taken: dict[str, Taken] = field(default_factory=dict)  # by the checkpoint's name
    wrong: list[dict[str, Any]] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)


class Comparison:
    """`weights` are the checkpoint's by name, with a matrix's inputs on its last axis. `head` is the output layer."""

    def __init__(self, weights: dict[str, np.ndarray], head: str, config: Any, folder: Path, precision: str) -> None:
        self._weights, self._head, self._precision = weights, head, precision
        width = getattr(config, "hidden_size", 1)
        head_size = getattr(config, "head_dim", None) or width // getattr(config, "num_attention_heads", 1)
        self._factors = (1.0, head_size**-0.5, head_size**-0.25, width**0.5)  # of attention, and of embeddings
        self._stored = read_stored(folder)
        self._finder, self._used = Finder(self._stored, max(head_size, 1)), set[Stored]()
        self._result = Shipped()

    def result(self) -> Shipped:
        result = self._result
        matrices = {name: each.reshape(len(each), -1) for name, each in self._weights.items() if each.ndim > 1}
        matrices = {name: each for name, each in matrices.items() if each.any()}
        missing = [name for name, matrix in matrices.items() if not self._find(name, matrix)]
        missing = [name for name in missing if not self._find_among_the_rest(name, matrices[name])]
        # SmoothQuant, AWQ and TFLite's converter move scales between layers. Alone, scaled outputs are wrong scales.
        rescales = any(each.fold == "inputs" for each in result.taken.values())
        for name, each in list(result.taken.items()):
            if each.fold == "outputs" and not rescales:
                self._blame(name, result.taken.pop(name).stored, "has other scales for its rows")
        self._blame_strangers(missing, list(matrices))
        result.unread = [name for name in matrices if name not in result.taken]
        folds_biases = any(each.file.endswith(".tflite") for each in self._stored)
        if not (rescales or result.unread or folds_biases):
            vectors = [name for name, each in self._weights.items() if each.ndim == 1 and each.size >= 8]
            self._blame_strangers([name for name in vectors if not self._has_vector(self._weights[name])], vectors)
        return result

    def _find(self, name: str, matrix: np.ndarray) -> bool:
        parts = self._finder.like(matrix)
        self._used.update(part.stored for part in parts)
        sound = [each for part in parts if (each := self._if_rounded(part, matrix))]
        if parts and not sound:
            found = np.nan_to_num(parts[0].values.astype(float))
            self._blame(name, parts[0].stored, f"is off by {_size(found - matrix) / _size(matrix):.2%}")
        elif sound:
            self._result.taken[name] = self._the_one_in_use(name, sound)
        return bool(parts)

    def _find_among_the_rest(self, name: str, matrix: np.ndarray) -> bool:
        """Tries unmatched tensors in full: one scale with outliers rounds most values to 0, which defeats sampling."""
        for part in self._finder.parts(*matrix.shape):
            if part.stored not in self._used and part.stored.step:
                error = _size(part.values - matrix) / _size(matrix)
                if error < MOSTLY_LOST and self._within_rounding(part.stored, part.values, matrix):
                    self._used.add(part.stored)
                    self._result.taken[name] = Taken(part.stored, part.values, error)
                    return True
        return False

    def _the_one_in_use(self, name: str, sound: list[Taken]) -> Taken:
        """Picks among copies of a weight. Tied embeddings may have two, and any weight one per signature or file."""
        sound = sorted(sound, key=lambda each: each.error)
        if sound[-1].error <= max(1.01 * sound[0].error, 1e-6):
            return sound[-1]
        if sum(each is self._weights[name] for each in self._weights.values()) == 1:
            return replace(sound[0], other=sound[-1])
        by_role = sorted(sound, key=lambda each: "emb" not in each.stored.name.lower())
        return by_role[-1 if name == self._head else 0]

    def _if_rounded(self, part: Part, matrix: np.ndarray) -> Taken | None:
        """The part as a match, or None if it differs by more than rounding and the scales that converters fold in."""
        found, stored = part.values, part.stored
        if np.array_equal(found, matrix):
            return Taken(stored, None, 0.0)
        if not np.isfinite(found).all():
            return None
        if self._within_rounding(stored, found, matrix):
            return Taken(stored, found, _size(found - matrix) / _size(matrix))
        rows, columns = _scales(found, matrix)
        if not self._within_rounding(stored, found, rows * matrix * columns):
            return None
        fold = "inputs" if _is_uneven(columns) else "outputs" if _is_uneven(rows) else "factor"
        if fold == "factor" and not np.isclose(np.median(rows) * np.median(columns), self._factors, rtol=EVEN).any():
            return None
        if fold == "inputs" and not _is_uneven(rows):
            rows = np.median(rows, keepdims=True)
        scale = rows * columns
        values = np.divide(found, scale, out=matrix.copy(), where=np.abs(scale) > 1e-6)
        return Taken(stored, values, _size(values - matrix) / _size(matrix), fold)

    def _within_rounding(self, stored: Stored, found: np.ndarray, expected: np.ndarray) -> bool:
        """Whether rounding explains the difference, both overall and in each row."""
        if stored.step is not None and stored.largest_step is not None:
            whole, row = MOST_OF_A_STEP * stored.step, stored.largest_step
        else:
            tensor = torch.from_numpy(np.ascontiguousarray(expected))
            errors = [(weight_in(each, tensor, dither=True) - tensor).numpy() for each in (self._precision, "bf16")]
            whole = TIMES_DECLARED * max(map(_size, errors))
            row = TIMES_DECLARED * max(map(_worst_row, errors))
        difference = found - expected
        return _size(difference) <= whole + 1e-7 and _worst_row(difference) <= row + 1e-7

    def _has_vector(self, vector: np.ndarray) -> bool:
        """Whether the file contains this vector, or the vector plus 1, which is how Gemma's norms are stored."""
        found = not np.ptp(vector)  # a converter may leave it out
        for stored in self._stored:
            whole = stored.values.squeeze()
            for start in starts(len(vector), len(whole)) if whole.ndim == 1 else ():
                parts = (whole[start + order] for order in self._finder.orders(len(vector)))
                slack = max(0.01 * _size(vector), stored.step or 0)
                if any(_size(part - vector - added) <= slack for part in parts for added in (0, 1)):
                    self._used.add(stored)
                    found = True
        return found

    def _blame_strangers(self, missing: list[str], of: list[str]) -> None:
        """Reports a missing weight if an unmatched tensor has its size. If no layer has it, the layout is unknown."""
        every, lacking = Counter(map(_role, of)), Counter(map(_role, missing))
        for name in missing:
            weight = self._weights[name]
            strangers = [each for each in self._stored if each not in self._used and each.values.size == weight.size]
            unknown_layout = 1 < every[_role(name)] == lacking[_role(name)] or len(missing) == len(of)
            if strangers and not unknown_layout:
                numbers = re.findall(r"\d+", name)[:1]
                stranger = max(strangers, key=lambda each: re.findall(r"\d+", each.name)[:1] == numbers)
                self._used.add(stranger)
                self._blame(name, stranger, "has other values")

    def _blame(self, name: str, stored: Stored, how: str) -> None:
        self._result.wrong.append({"name": name, "stored_as": stored.name, "file": stored.file, "how": how})


def _scales(found: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and column scales that bring `matrix` closest to `found`."""
    products, squares = found * matrix, matrix * matrix
    rows = np.ones(len(matrix), np.float32)
    for _ in range(4):
        columns = rows @ products / np.maximum(rows**2 @ squares, 1e-30)
        weights = squares @ columns**2
        rows = np.divide(products @ columns, weights, out=np.ones_like(rows), where=weights > 0)
    return rows[:, None], columns[None]


def _is_uneven(scales: np.ndarray) -> bool:
    low, middle, high = np.quantile(scales, [0.1, 0.5, 0.9])
    return bool(high - low > 2 * EVEN * abs(middle))


def _role(name: str) -> str:
    return re.sub(r"\.\d+\.", ".", name)


def _size(values: np.ndarray) -> float:
    return float(np.linalg.norm(values.ravel()) / values.size**0.5)


def _worst_row(values: np.ndarray) -> float:
    return float(np.linalg.norm(values, axis=1).max() / values.shape[1] ** 0.5)
