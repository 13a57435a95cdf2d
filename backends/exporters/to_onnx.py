"""ONNX step graphs with dynamic sizes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
from torch.export import Dim

from ..versions import imported_versions
from .step_graph import Graphs


def export(family: str, folder: str, out: str, precision: str) -> dict[str, str]:
    graphs = Graphs(family, folder, torch.float16 if precision == "fp16" else torch.float32)

    def numbered(name: str) -> list[str]:
        return [f"{name}_{number}" for number in range(graphs.tensors)]

    any_size = Dim.DYNAMIC
    inputs = {**graphs.step_inputs(items=2, new=3, used=5), "wanted": torch.arange(2)}
    inputs["positions"] = inputs["positions"].long()  # Whisper's lookup becomes GatherND, which takes no int32
    sizes: dict[str, Any] = {
        "ids": {0: any_size, 1: any_size},
        "positions": {0: any_size, 1: any_size},
        "visible": {0: any_size, 1: any_size, 2: any_size},
        "past": [{0: any_size, 1: any_size}] * graphs.tensors,
        "cross": [{0: any_size}] * graphs.tensors,
        "wanted": {0: any_size},
    }
    names = [each for name, value in inputs.items() for each in (numbered(name) if isinstance(value, list) else [name])]
    with graphs.exporting("ONNX"):
        _save(graphs.step, inputs, sizes, names, ["logits", *numbered("new")], Path(out, "decoder.onnx"))
    if graphs.encoder:
        features = {"features": graphs.features(2)}
        sizes = {"features": {0: any_size}}
        _save(graphs.encoder, features, sizes, ["features"], numbered("cross"), Path(out, "encoder.onnx"))
    return imported_versions()


def _save(
    module: Any, inputs: dict[str, Any], sizes: dict[str, Any], names: list[str], outputs: list[str], path: Path
) -> None:
    with torch.no_grad():
        torch.onnx.export(
            module,
            (),
            path,
            kwargs=inputs,
            dynamic_shapes={name: sizes[name] for name in inputs},
            input_names=names,
            output_names=outputs,
            dynamo=True,
            verbose=False,
        )
