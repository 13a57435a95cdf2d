"""Quantises the matrices of an fp16 ggml file with ggml's own function, as whisper.cpp's `quantize` does."""

from __future__ import annotations

import ctypes
import math
from pathlib import Path
from typing import BinaryIO

import _pywhispercpp
import numpy as np

from ..versions import imported_versions

# A tensor's type, and the file's.
KINDS = {"q4_0": (2, 2), "q4_1": (3, 3), "q5_0": (6, 8), "q5_1": (7, 9), "q8_0": (8, 7)}
FORMAT_VERSION = 2000  # added to the file's type
FP16 = 1


def quantize(source: str, out: str, kind: str) -> dict[str, str]:
    tensor_type, file_type = KINDS[kind]
    with Path(source, "ggml-model.bin").open("rb") as old, Path(out, f"ggml-model-{kind}.bin").open("wb") as new:
        header = _counts(old, 14)
        header[11] = FORMAT_VERSION + file_type
        new.write(header.tobytes() + old.read(4 * header[12] * header[13]))
        new.write((words := _counts(old, 1)).tobytes())
        for _ in range(words[0]):
            length = _counts(old, 1)
            new.write(length.tobytes() + old.read(length[0]))
        while len(head := _counts(old, 3)):
            shape, name = _counts(old, head[0]), old.read(head[1])
            data = old.read(math.prod(shape.tolist()) * (2 if head[2] == FP16 else 4))
            if head[2] == FP16 and len(shape) == 2:
                data, head[2] = _quantised(np.frombuffer(data, "<f2").reshape(shape[::-1]), tensor_type), tensor_type
            new.write(head.tobytes() + shape.tobytes() + name + data)
    return imported_versions({"_pywhispercpp": "pywhispercpp"})


def _counts(file: BinaryIO, count: int) -> np.ndarray:
    return np.frombuffer(file.read(4 * count), "<i4").copy()


def _quantised(matrix: np.ndarray, tensor_type: int) -> bytes:
    function = ctypes.CDLL(_pywhispercpp.__file__).ggml_quantize_chunk
    function.restype = ctypes.c_size_t
    function.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]
    wide, room = matrix.astype(np.float32), np.empty(matrix.nbytes, np.uint8)
    return room[: function(tensor_type, wide.ctypes.data, room.ctypes.data, 0, *matrix.shape, None)].tobytes()
