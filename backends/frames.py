"""The wire format between host and worker: a JSON header followed by the raw bytes of its arrays."""

from __future__ import annotations

import json
import struct
from typing import IO, Any

import numpy as np

MAGIC = b"\0decodebench\n"
_LENGTH = struct.Struct("<Q")


def encode(message: Any) -> list[bytes]:
    """The parts of one frame. Equal messages give equal bytes, so the parts can be hashed."""
    buffers: list[bytes] = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"cannot send a {type(value).__name__}")
        buffers.append(value.tobytes())
        return {"__array__": value.dtype.str, "shape": value.shape, "bytes": value.nbytes}

    header = json.dumps(message, default=describe).encode()
    return [MAGIC, _LENGTH.pack(len(header)), header, *buffers]


def write(stream: IO[bytes], message: Any) -> None:
    stream.writelines(encode(message))
    stream.flush()


def read(stream: IO[bytes]) -> Any:
    """The next message; EOFError if the other side is gone. A login banner before it is passed over."""

    def exactly(count: int) -> bytes:
        data = stream.read(count)
        if len(data) < count:
            raise EOFError
        return data

    def restore(value: dict[str, Any]) -> Any:
        if "__array__" not in value:
            return value
        return np.frombuffer(exactly(value["bytes"]), value["__array__"]).reshape(value["shape"]).copy()

    window = exactly(len(MAGIC))
    while window != MAGIC:
        window = window[1:] + exactly(1)
    (length,) = _LENGTH.unpack(exactly(_LENGTH.size))
    return json.loads(exactly(length), object_hook=restore)
