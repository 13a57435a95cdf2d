"""A folder for onnxruntime-genai, by its own builder."""

from __future__ import annotations

import runpy
import sys
import tempfile
from typing import Any

from ..errors import converting
from ..versions import imported_versions


def export(family: str, folder: str, out: str, precision: str, options: dict[str, Any]) -> dict[str, str]:
    extras = [f"{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in options.items()]
    with tempfile.TemporaryDirectory() as downloads, converting(family, "onnxruntime-genai's builder refuses it"):
        sys.argv = ["builder", "-i", folder, "-o", out, "-p", precision, "-e", "cpu", "-c", downloads]
        sys.argv += ["--extra_options", "hf_remote=false", *extras]  # or it would run a checkpoint's own code
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    return imported_versions({"onnxruntime_genai": "onnxruntime-genai"})
