"""The ways of masking in PyTorch: run as they are, or exported to ONNX."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import Unsupported, under_test
from .fills import fill_value

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16, "int8": torch.float32}


class _Masking(torch.nn.Module):
    def __init__(self, recipe: dict[str, Any]) -> None:
        super().__init__()
        self.way = recipe["way"]
        self.fill = fill_value(recipe["fill"], torch.finfo(_DTYPES[recipe["precision"]]).min)

    def forward(self, scores: Any, first: Any, second: Any = None) -> tuple[Any, Any]:
        for banned in (first,) if second is None else (first, second):
            scores = self._mask(scores, banned)
        if self.way.startswith("empty-row"):
            scores = scores.softmax(-1)
        return scores, scores.argmax(-1)

    def _mask(self, scores: Any, banned: Any) -> Any:
        if self.way in ("scatter", "scatter-twice"):
            return scores.scatter(-1, banned.long()[None], self.fill)
        if self.way.endswith("select"):
            return scores.masked_fill(banned, self.fill)
        if self.way == "multiply":
            return scores + banned.to(scores.dtype) * self.fill
        return scores + torch.zeros_like(scores).masked_fill(banned, self.fill)


def _tensors(recipe: dict[str, Any], probe: dict[str, np.ndarray]) -> dict[str, Any]:
    tensors = {name: torch.from_numpy(value) for name, value in probe.items()}
    return {**tensors, "scores": tensors["scores"].to(_DTYPES[recipe["precision"]])}


def run(recipe: dict[str, Any], probes: list[dict[str, np.ndarray]]) -> list[dict[str, np.ndarray]]:
    with under_test():
        results = [_Masking(recipe)(**_tensors(recipe, probe)) for probe in probes]
    return [{"scores": scores.float().numpy(), "token": token.numpy()} for scores, token in results]


def convert(recipe: dict[str, Any], probes: list[dict[str, np.ndarray]], path: str) -> None:
    module, inputs = _Masking(recipe).eval(), _tensors(recipe, probes[0])
    with under_test():
        module(**inputs)  # PyTorch's own refusal of a fill is clearer than the exporter's
        names = {"input_names": list(inputs), "output_names": ["masked", "token"]}
        torch.onnx.export(module, tuple(inputs.values()), dynamo=True, verbose=False, **names).save(path)
    if recipe["precision"] == "int8":
        _quantise(path, probes)


def _quantise(path: str, probes: list[dict[str, np.ndarray]]) -> None:
    import onnx
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        remaining = iter(probes)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.remaining, None)

    source = Path(path).rename(Path(path).with_suffix(".float.onnx"))
    with under_test():
        quantization.quantize_static(str(source), path, Calibration())
    source.unlink()
    if not any(node.op_type == "QuantizeLinear" for node in onnx.load(path).graph.node):
        raise Unsupported("the quantiser left the whole graph in float")
