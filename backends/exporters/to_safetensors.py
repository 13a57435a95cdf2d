"""Any checkpoint as one fp32 safetensors file, for environments without PyTorch."""

from __future__ import annotations

from pathlib import Path

from safetensors.torch import save_file

from ..adapters.pytorch_model import load_model
from ..versions import imported_versions


def export(family: str, folder: str, out: str) -> dict[str, str]:
    weights = dict(load_model(family, folder).named_parameters())  # a tied weight is listed once
    save_file({name: weight.detach().contiguous() for name, weight in weights.items()}, Path(out, "model.safetensors"))
    return imported_versions()
