"""TFLite step graphs, converted from PyTorch."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import litert_torch
import torch

from ..versions import imported_versions
from .step_graph import Graphs

WIDTHS = (1, 8)  # new tokens a call: one for greedy steps, eight for beams and pieces of a prompt


def export(family: str, folder: str, out: str, slots: int) -> dict[str, str]:
    graphs = Graphs(family, folder)
    _copy_a_lone_head(sys.modules[type(graphs.step.model).__module__])
    converter = litert_torch
    for width in WIDTHS:
        converter = converter.signature(f"step_{width}", graphs.step, sample_kwargs=graphs.step_inputs(1, width, slots))
    with torch.no_grad(), graphs.exporting("TFLite"):
        # Constant folding rewrites some weights for each signature, which then no longer share them.
        converted = converter.convert(lightweight_conversion=True, runtime_constant_folding=False)
        converted.export(str(Path(out, "decoder.tflite")))
        if graphs.encoder:
            converter = litert_torch.signature("encode", graphs.encoder, sample_kwargs={"features": graphs.features(1)})
            converter.convert().export(str(Path(out, "encoder.tflite")))
    return imported_versions()


def _copy_a_lone_head(modelling: Any) -> None:
    """Where one head of keys is broadcast to all, the converter turns its transpose into a reshape, in silence."""
    if usual := getattr(modelling, "repeat_kv", None):
        modelling.repeat_kv = lambda heads, times: (
            heads.index_select(1, torch.zeros(times, dtype=torch.int32)) if heads.shape[1] == 1 else usual(heads, times)
        )
