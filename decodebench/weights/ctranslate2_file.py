"""CTranslate2's model.bin: a header, and then each variable's name, shape, type and bytes."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import ml_dtypes
import numpy as np

from .tensors import Weight, from_codes

TYPES = ("float32", "int8", "int16", "int32", "float16", ml_dtypes.bfloat16)
FIRST_WITH_TYPES = 4  # of the format's versions


def read_ctranslate2(path: Path) -> Iterator[Weight]:
    variables = dict(_variables(path))
    for name, values in variables.items():
        if (scale := variables.get(f"{name}_scale")) is not None and values.dtype in (np.int8, np.int16):
            yield from_codes(name, values, 1 / scale.astype(np.float32), np.zeros(1), 0, "row")
        elif values.dtype.kind != "i" and not name.endswith("_scale"):
            yield Weight(name, values.astype(np.float32))


def _variables(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    whole = np.memmap(path, np.uint8, "r")
    with path.open("rb") as file:
        if _number(file, "I") < FIRST_WITH_TYPES:
            raise ValueError("its format is from before CTranslate2 2.0")
        _text(file), _number(file, "I")  # the model's kind and revision
        for _ in range(_number(file, "I")):
            name, shape = _text(file), [_number(file, "I") for _ in range(_number(file, "B"))]
            kind, size = TYPES[_number(file, "B")], _number(file, "I")
            yield name, whole[file.tell() :][:size].view(kind).reshape(shape)
            file.seek(size, 1)


def _number(file: BinaryIO, code: str) -> int:
    return int(struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0])


def _text(file: BinaryIO) -> str:
    return file.read(_number(file, "H")).rstrip(b"\0").decode()
