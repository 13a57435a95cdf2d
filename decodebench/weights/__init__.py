"""Reads the weights out of the files that ship, and lays them out for the reference's worker."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CannotMeasure
from ..support import cache, progress
from .tensors import Weight

INDEX = "index.json"
FEWEST_VALUES = 8  # a smaller constant is a shape or a factor
Reader = Callable[[Path], Iterator[Weight]]


class UnreadableWeights(Exception):
    pass


def weight_files(places: Sequence[Path]) -> list[Path]:
    """The files that have a reader, among these files and at the top level of these folders."""
    files = {file for place in places for file in (place.iterdir() if place.is_dir() else [place])}
    return sorted(file for file in files if file.is_file() and _reader_of(file))


def widened(files: Sequence[Path]) -> Path:
    """A cached folder with one .npy file for each distinct tensor, and an index. Raises UnreadableWeights."""

    def build(out: Path) -> None:
        index: dict[str, dict[str, Any]] = {}
        for file in files:
            with progress.bar(f"Reading the weights of {file.name}"):
                for weight in _read(file):
                    key = hashlib.sha256(np.ascontiguousarray(weight.values).data).hexdigest()[:20]
                    if weight.values.size >= FEWEST_VALUES and key not in index:
                        np.save(out / key, weight.values)
                        index[key] = _entry(weight, file)
        (out / INDEX).write_text(json.dumps(index))

    # An ONNX graph may keep its weights in any file beside it.
    beside = {each for file in files if file.suffix == ".onnx" for each in file.parent.iterdir() if each.is_file()}
    key = cache.digest("weights", cache.files_digest({*files, *beside, *Path(__file__).parent.glob("*.py")}))
    return cache.folder("artifacts", key, build)[0]


def _entry(weight: Weight, file: Path) -> dict[str, Any]:
    entry = {"name": weight.name, "file": file.name, "input_scales": weight.input_scales}
    if weight.steps is None:
        return entry
    steps = np.nan_to_num(weight.steps.astype(np.float64), posinf=0)
    return entry | {"step": float(np.sqrt(np.mean(steps**2))), "largest_step": float(steps.max())}


def _read(file: Path) -> Iterator[Weight]:
    reader = _reader_of(file)
    assert reader
    try:
        yield from reader(file)
    except CannotMeasure:
        raise
    except Exception as error:  # each format's library has errors of its own for a damaged file
        raise UnreadableWeights(f"{file.name} could not be read ({type(error).__name__})") from error


def _reader_of(file: Path) -> Reader | None:
    from . import ctranslate2_file, ggml_files, onnx_file, safetensors_file, tflite_file  # slow

    if file.suffix == ".bin":
        with file.open("rb") as opened:
            is_ggml = opened.read(4) == b"lmgg"
        return ggml_files.read_ggml if is_ggml else ctranslate2_file.read_ctranslate2 if file.stem == "model" else None
    by_suffix: dict[str, Reader] = {
        ".gguf": ggml_files.read_gguf,
        ".onnx": onnx_file.read_onnx,
        ".tflite": tflite_file.read_tflite,
        ".safetensors": safetensors_file.read_safetensors,
    }
    return by_suffix.get(file.suffix.lower())
