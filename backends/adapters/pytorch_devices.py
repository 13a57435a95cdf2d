"""Whether torch can use the GPU, and how a checkpoint gets there."""

from __future__ import annotations

import copy
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from ..errors import CannotMeasure, Fault, Unsupported, under_test
from .pytorch_model import load_model

HALVES = {"F16": torch.float16, "BF16": torch.bfloat16}  # as safetensors names them


def require_gpu(dtype: torch.dtype = torch.float32) -> None:
    """Raises unless torch can multiply matrices of `dtype` on the GPU. No model is involved, so it is never a Fault."""
    if not torch.cuda.is_available():
        raise CannotMeasure(_why_no_cuda())
    try:
        with under_test():
            if dtype == torch.bfloat16 and not torch.cuda.is_bf16_supported():
                raise Unsupported(f"the {torch.cuda.get_device_name()} has no bf16")
            ones = torch.ones(8, 8, dtype=dtype, device="cuda")
            (ones @ ones).cpu()
    except Fault as fault:
        raise CannotMeasure(f"torch {torch.__version__} cannot compute in {dtype} on this GPU: {fault}") from fault


def load_onto(
    device: str, family: str, folder: str, attention: str | None, dtype: torch.dtype, **arguments: Any
) -> Any:
    """The checkpoint's model on `device` in `dtype`. Half-precision weights for a GPU are widened there, not here."""
    stored = _stored_half(Path(folder)) if device != "cpu" and dtype == torch.float32 and not arguments else None
    model = load_model(family, folder, attention, stored or dtype, **arguments)
    with under_test():
        return widened(model, device) if stored else model.to(device)


def widened(half: Any, device: str) -> Any:
    """A copy of a half-precision model, in fp32 on `device`.

    transformers loads onto a device only through accelerate. A cast would keep the rounding of what a model computes
    as it is built, such as Gemma's scale of embeddings, so the copy is built anew and then filled.
    """
    with torch.device(device):
        wide = type(half)._from_config(copy.deepcopy(half.config), torch_dtype=torch.float32)
    # The config may ask for tied embeddings although the checkpoint's weights are untied.
    head = wide.get_output_embeddings()
    if half.get_output_embeddings().weight is not half.get_input_embeddings().weight:
        head.weight = torch.nn.Parameter(torch.empty_like(head.weight))
    wide.load_state_dict(half.state_dict())
    wide.generation_config = half.generation_config
    return wide.to(device).eval()  # model code may have built a tensor explicitly on the CPU


def _stored_half(folder: Path) -> torch.dtype | None:
    """The half-precision type of all floats in the weight files, if there is one. config.json may be wrong."""
    dtypes: set[torch.dtype | None] = set()
    with under_test():
        for path in folder.glob("model*.safetensors"):
            with safe_open(path, "pt") as file:
                names = {file.get_slice(key).get_dtype() for key in file.keys()}  # noqa: SIM118 (not a dict)
            dtypes |= {HALVES.get(name) for name in names if "F" in name}
        for path in [] if dtypes else folder.glob("pytorch_model*.bin"):
            tensors = torch.load(path, map_location="meta", weights_only=True).values()
            dtypes |= {each.dtype for each in tensors if each.is_floating_point()}
    return dtypes.pop() if len(dtypes) == 1 and dtypes <= set(HALVES.values()) else None


def _why_no_cuda() -> str:
    """Why torch cannot use the GPU. The host has seen one, so this is an error and not a skip."""
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA, so it cannot use the GPU; install a CUDA build"
    return (
        f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use the GPU; check "
        "CUDA_VISIBLE_DEVICES, and that the driver is new enough (580 for CUDA 13, and 525 for CUDA 12)"
    )
