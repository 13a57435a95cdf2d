"""A torch target's `settings`: arguments of from_pretrained(), and the switches under torch.backends."""

from __future__ import annotations

import inspect
import re
from functools import reduce
from typing import Any

import torch
import transformers

from ..errors import Refused, under_test
from ..settings import divided, flattened, parameters_of

RELEASE = f"transformers {transformers.__version__} on torch {torch.__version__}"
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
MATMUL_PRECISION = "float32_matmul_precision"
_DTYPE_NAMES = ("dtype", "torch_dtype")  # old releases have only the second
_OURS = {"pretrained_model_name_or_path", "output_loading_info"}


def apply(settings: dict[str, Any], precision: str) -> tuple[torch.dtype, dict[str, Any]]:
    """Sets torch's switches. Returns the dtype to load in, and from_pretrained()'s other arguments."""
    if not settings:
        return DTYPES[precision], {}
    of_torch = {name: value for name, value in settings.items() if name.partition(".")[0] == "torch"}
    flat = flattened(of_torch) | {name: value for name, value in settings.items() if name not in of_torch}
    switches = [name for name in flat if name.startswith("torch.backends.") and _exists(name)]
    of_loading = (_loading_names() | {*_DTYPE_NAMES}) - _OURS
    arguments, switched, matmul = divided(flat, RELEASE, of_loading, switches, [MATMUL_PRECISION])
    for name, value in switched.items():
        *path, last = name.split(".")[1:]
        with under_test():
            setattr(reduce(getattr, path, torch), last, value)
    if matmul:
        if matmul[MATMUL_PRECISION] not in ("highest", "high", "medium"):  # torch only warns of another
            raise Refused(f"the setting {MATMUL_PRECISION} must be highest, high or medium")
        torch.set_float32_matmul_precision(matmul[MATMUL_PRECISION])
    dtype = DTYPES[precision]
    for name in (name for name in _DTYPE_NAMES if name in arguments):
        dtype = getattr(torch, str(arguments.pop(name)), None)
        if dtype not in DTYPES.values():
            raise Refused(f"the setting {name} must be float32, float16 or bfloat16")
    return dtype, arguments


def arithmetic_of(model: Any, dtype: torch.dtype) -> dict[str, str]:
    """`Adapter.arithmetic` for a model. By default cuDNN may use TF32, which affects only convolutions."""
    if dtype != torch.float32:
        return {"compute": next(name for name, each in DTYPES.items() if each == dtype)}
    backends = torch.backends
    if model.device.type != "cuda":
        lowered = getattr(getattr(backends.mkldnn, "matmul", None), "fp32_precision", None) == "bf16"
        return {"compute": "bf16" if lowered and torch.ops.mkldnn._is_mkldnn_bf16_supported() else "fp32"}
    convolves = backends.cudnn.enabled and any(isinstance(each, torch.nn.Conv1d) for each in model.modules())
    in_products = _allows_tf32(backends.cuda.matmul, backends.cuda.matmul)
    in_convolutions = convolves and _allows_tf32(getattr(backends.cudnn, "conv", None), backends.cudnn)
    return {"compute": "tf32" if in_products or in_convolutions else "fp32"}


def _allows_tf32(switch: Any, older_switch: Any) -> bool:
    """From torch 2.9 on, the older switch cannot be read once the newer has been set."""
    precision = getattr(switch, "fp32_precision", None)
    return bool(older_switch.allow_tf32 if precision is None else precision == "tf32")


def _exists(switch: str) -> bool:
    try:
        return isinstance(reduce(getattr, switch.split(".")[1:], torch), (bool, str, int))
    except (AttributeError, AssertionError):
        return False


def _loading_names() -> set[str]:
    """The arguments of from_pretrained(). It pops most from **kwargs, and passes unknown ones to the config."""
    load = transformers.PreTrainedModel.from_pretrained
    source = inspect.getsource(load)
    taken = re.findall(r'kwargs\.(?:pop|get)\(\s*"(\w+)"', source)
    return parameters_of(load) | {name for name in taken if not name.startswith("_")} | _attention_name()


def _attention_name() -> set[str]:
    """`attn_implementation`, for releases where the config takes it and from_pretrained() does not."""
    return {"attn_implementation"} if hasattr(transformers.PretrainedConfig, "_attn_implementation") else set()
