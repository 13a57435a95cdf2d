"""The files and folders that a target names, in its keys, its settings or its code."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..plan import Target

# Runtimes open these from compiled code, where Python does not see it.
MODEL_FILES = (
    *(".safetensors", ".bin", ".pt", ".pte", ".onnx", ".onnx_data", ".data", ".ort", ".tflite"),
    *(".engine", ".plan", ".gguf", ".so"),
)


def named_by(target: Target, suite_folder: Path) -> list[Path]:
    keys = target.keys
    paths = [Path(keys[key]) for key in ("artifact", "plugin") if keys.get(key)]
    if keys.get("requirements"):
        paths += _with_included(Path(keys["requirements"]))
    if keys.get("plugin"):
        # Only the plugin knows what a relative path starts from.
        starts = [Path.cwd(), suite_folder, Path(keys["plugin"]).parent]
        paths += _existing(_strings(keys["settings"]), starts)
    return paths


def models_near(read: Iterable[Path], suite_folder: Path) -> Iterator[Path]:
    """Model files that a string in the code names, or that lie in a folder which it names or reads data from."""
    for file in read:
        if file.suffix == ".py":
            places = _existing(_constants(file), [Path.cwd(), suite_folder, file.parent])
        else:
            places = [file.parent]
        for place in (place for place in places if not holds(place, suite_folder)):
            inside = place.glob("*") if place.is_dir() else [place]
            yield from (path for path in inside if path.suffix in MODEL_FILES)


def holds(folder: Path, other: Path) -> bool:
    return other.resolve().is_relative_to(folder.resolve())


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _constants(module: Path) -> Iterator[str]:
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(module.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isprintable():
                yield node.value


def _existing(texts: Iterable[str], starts: list[Path]) -> list[Path]:
    written = {os.path.expandvars(os.path.expanduser(text)) for text in texts if text}  # noqa: PTH111 (never raises)
    paths = {os.path.normpath(start / text) for text in written for start in starts}
    return sorted(map(Path, filter(os.path.exists, paths)))


def _with_included(requirements: Path) -> list[Path]:
    """Planning has read them all, and refused a circle."""
    text = requirements.read_text(errors="replace")
    included = re.findall(r"^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)", text, re.MULTILINE)
    return [
        requirements,
        *(each for path in _existing(included, [requirements.parent]) for each in _with_included(path)),
    ]
