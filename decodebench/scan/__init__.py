"""Find mask hazards in a `.tflite` or `.onnx` file without running it."""

from __future__ import annotations

from pathlib import Path

from .analysis import find_hazards
from .graph import Graph, UnreadableModel
from .hazards import CAUTIONS, Hazard, Scan

__all__ = ["Hazard", "Scan", "UnreadableModel", "scan_file"]

_NAMES = {"tflite": "TFLite", "onnx": "ONNX"}


def scan_file(path: Path) -> Scan:
    """Raise `UnreadableModel` for a file that is missing, damaged or of another format."""
    model_format = _format_of(path)
    try:
        found, ops = find_hazards(_read(path, model_format))
    except Exception as error:  # neither parser validates, so damage surfaces as almost any exception
        reason = str(error) if isinstance(error, UnreadableModel) else f"it is truncated or damaged ({error})"
        raise UnreadableModel(f"{path} cannot be read as {_NAMES[model_format]}: {reason}") from error
    hazards = [hazard for hazard in found if hazard.kind not in CAUTIONS]
    return Scan(str(path), model_format, ops, hazards, [hazard for hazard in found if hazard.kind in CAUTIONS])


def _format_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            head = file.read(8)
    except OSError as error:
        raise UnreadableModel(f"{path} cannot be read: {error.strerror}") from error
    if head[4:] == b"TFL3":
        return "tflite"
    if head[:1] == b"\x08" or (head and path.suffix == ".onnx"):  # ONNX has no magic, but starts with its IR version
        return "onnx"
    raise UnreadableModel(f"{path} is {'neither a TFLite nor an ONNX model' if head else 'empty'}")


def _read(path: Path, model_format: str) -> list[Graph]:
    # Each format's package is slow to import.
    if model_format == "tflite":
        from .tflite_reader import read_tflite

        return read_tflite(path)
    from .onnx_reader import read_onnx

    return read_onnx(path)
