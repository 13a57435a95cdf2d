"""OpenVINO's IR, from the ONNX step graphs. int8 is NNCF's compression of weights."""

from __future__ import annotations

from pathlib import Path

from .. import no_telemetry  # noqa: F401
from ..errors import converting
from ..versions import imported_versions

import openvino  # isort: skip


def export(source: str, out: str, family: str, precision: str) -> dict[str, str]:
    for path in Path(source).glob("*.onnx"):
        with converting(family, "OpenVINO cannot read this model", RuntimeError):
            model = openvino.Core().read_model(path)
        if precision == "int8":
            import nncf

            model = nncf.compress_weights(model)
        openvino.save_model(model, Path(out, f"{path.stem}.xml"), compress_to_fp16=precision == "fp16")
    return imported_versions({"openvino": "openvino", "nncf": "nncf"})
