"""GGUF, and whisper.cpp's older ggml file. Both contain ggml's blocks of quantised numbers."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import gguf
import numpy as np

from .tensors import Weight

FLOATS = (gguf.GGMLQuantizationType.F32, gguf.GGMLQuantizationType.F16, gguf.GGMLQuantizationType.BF16)
BLOCK = 32


def read_gguf(path: Path) -> Iterator[Weight]:
    for tensor in gguf.GGUFReader(path).tensors:
        yield _widened(tensor.name, tensor.data, tensor.tensor_type, tensor.shape[::-1].tolist())


def read_ggml(path: Path) -> Iterator[Weight]:
    """A header, the mel filters and the vocabulary come before the tensors."""
    with path.open("rb") as file:
        *_, bins, frequencies = _counts(file, 14)
        file.seek(4 * bins * frequencies, 1)
        for _ in range(_counts(file, 1)[0]):
            file.seek(_counts(file, 1)[0], 1)
        while head := _counts(file, 3):
            rank, name_length, kind = head
            shape, name = _counts(file, rank)[::-1], file.read(name_length).decode()
            block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType(kind)]
            data = np.frombuffer(file.read(math.prod(shape) // block * size), np.uint8)
            yield _widened(name, data.reshape(*shape[:-1], -1), gguf.GGMLQuantizationType(kind), shape)


def _counts(file: BinaryIO, count: int) -> list[int]:
    return list(np.frombuffer(file.read(4 * count), "<i4").tolist())


def _widened(name: str, data: np.ndarray, kind: gguf.GGMLQuantizationType, shape: list[int]) -> Weight:
    values = np.asarray(gguf.dequantize(data, kind), np.float32).reshape(shape)
    if kind in FLOATS:
        return Weight(name, values)
    # The scales are packed differently in each type, but each block's codes span its values.
    block, size = gguf.GGML_QUANT_SIZES[kind]
    steps = np.abs(values.reshape(-1, BLOCK)).max(1) / 2 ** (8 * size // block - 1)
    return Weight(name, values, steps, "block")
