"""A GGUF file, by llama.cpp's own converter and quantiser."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from ..errors import CannotMeasure, Unsupported
from ..versions import imported_versions

FILE = "model.gguf"
UNKNOWN_MODEL = ("is not supported", "was not recognized", "Cannot find")  # its architecture, tokenizer or vocabulary


def export(folder: str, out: str, converter: str, kind: str, build: str) -> dict[str, str]:
    """`build` tells converters apart in the cache."""
    import transformers  # noqa: F401 (its version is recorded)

    runner = str(Path(__file__).with_name("gguf_converter.py"))
    _run(sys.executable, "-P", runner, converter, folder, "--outfile", str(Path(out, FILE)), "--outtype", kind)
    return imported_versions()


def quantize(source: str, out: str, quantizer: str, kind: str, build: str) -> dict[str, str]:
    _run(quantizer, str(Path(source, FILE)), str(Path(out, FILE)), kind)
    return {}


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = " ".join(done.stderr.strip().splitlines()[-2:])[-300:]
        refuses = any(words in said for words in UNKNOWN_MODEL)
        raise Unsupported(f"llama.cpp's converter refuses it: {said}") if refuses else CannotMeasure(said)
