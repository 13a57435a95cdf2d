"""Receives model files on a machine that shares no disk with the host. They are kept by hash for the next run."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import numpy as np

from .errors import CannotMeasure


def folder(key: str) -> str:
    return str(Path(os.environ.get("DECODEBENCH_CACHE") or Path.home() / ".cache/decodebench", "received", key))


def has(key: str, name: str) -> bool:
    return Path(folder(key), name).exists()


def write(key: str, name: str, offset: int, data: np.ndarray) -> None:
    Path(folder(key)).mkdir(parents=True, exist_ok=True)
    with _partial(key, name).open("ab" if offset else "wb") as file:
        file.write(data.tobytes())


def finish(key: str, name: str, sha256: str) -> None:
    hashed = hashlib.sha256()
    with _partial(key, name).open("rb") as file:
        while piece := file.read(2**20):
            hashed.update(piece)
    if hashed.hexdigest() != sha256:
        raise CannotMeasure(f"{name} arrived damaged")
    _partial(key, name).replace(Path(folder(key), name))


def _partial(key: str, name: str) -> Path:
    return Path(folder(key), f"{name}.{os.getpid()}.partial")
