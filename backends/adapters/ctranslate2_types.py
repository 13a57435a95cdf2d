"""CTranslate2's arguments for loading a model, and the precision that a loaded model computes in."""

from __future__ import annotations

import ctypes
from pathlib import Path
from typing import Any

import ctranslate2

from ..errors import CannotMeasure, Refused

RELEASE = f"CTranslate2 {ctranslate2.__version__}"
_LEFT_TO_IT = ("default", "auto")
_PRECISIONS = {"float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


def require_compute_type(compute_type: str, device: str = "cpu") -> None:
    """Raises Refused if the device lacks this compute type, which CTranslate2 would reject on loading."""
    try:
        supported = ctranslate2.get_supported_compute_types(device)
    except (RuntimeError, ValueError) as error:
        raise CannotMeasure(f"{RELEASE} cannot use the device {device}: {error}") from error
    if compute_type not in (*supported, *_LEFT_TO_IT):
        where = "this processor" if device == "cpu" else "this GPU"
        raise Refused(f"CTranslate2 has no {compute_type} on {where}; it has {', '.join(sorted(supported))}")


def loading_arguments(device: str, compute_type: str, settings: dict[str, Any]) -> dict[str, Any]:
    """For a model's constructor: the target's device and compute type, with the constructor's `settings` on top."""
    arguments = {"device": device, "compute_type": compute_type} | settings
    if device == "cuda":
        _load_cuda_libraries()
    if isinstance(arguments["compute_type"], str):
        require_compute_type(arguments["compute_type"], device)
    return arguments


def _load_cuda_libraries() -> None:
    """Preloads cuBLAS and cuDNN, because NVIDIA's wheels put them where the dynamic loader does not look."""
    for name in ("cublas/lib/libcublasLt.so.12", "cublas/lib/libcublas.so.12", "cudnn/lib/libcudnn.so.9"):
        for path in Path(ctranslate2.__file__).parents[1].glob(f"nvidia/{name}"):
            ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


def arithmetic_of(model: Any) -> dict[str, str]:
    """`Adapter.arithmetic` for a loaded Generator or Whisper. Empty on old releases, which do not report it."""
    effective = getattr(model, "compute_type", "").partition("_")[0]
    return {"compute": _PRECISIONS.get(effective, effective)} if effective else {}
