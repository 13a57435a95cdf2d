"""Finds the first PyTorch op whose output goes bad, and the module that it runs in."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..errors import CannotMeasure, Fault
from ..locate.blame import blame


class _Found(CannotMeasure):
    """Ends the decode once the op is known."""


def _floats(values: Any) -> list[np.ndarray]:
    tensors = [value for value in tree_leaves(values) if isinstance(value, torch.Tensor) and value.is_floating_point()]
    return [(tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().cpu().numpy() for tensor in tensors]


class _Examiner(TorchDispatchMode):
    def __init__(self, modules: list[str]) -> None:
        super().__init__()
        self.modules = modules
        self.origin: dict[str, Any] | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        operands = (args[0].clone(), *args[1:]) if name.endswith("_") else args  # in-place ops overwrite theirs
        result = func(*args, **(kwargs or {}))
        if self.modules and not func.is_view:
            outputs = _floats(result)
            if not all(np.isfinite(output).all() for output in outputs):
                scalars = [np.array(value) for value in args if isinstance(value, float)]
                if verdict := blame(name, _floats((operands, kwargs)) + scalars, outputs):
                    self.origin = {**verdict, "op": name.strip("_"), "place": self.modules[-1]}
                    raise _Found
        return result


def first_bad_op(model: Any, decode: Callable[[], Any]) -> dict[str, Any] | None:
    modules: list[str] = []

    def leave(*_: Any) -> None:
        modules.pop()

    with ExitStack() as hooks, suppress(_Found, Fault):
        for name, module in model.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(lambda *_, name=name: modules.append(name or "model")))
            hooks.enter_context(module.register_forward_hook(leave))
        examiner = hooks.enter_context(_Examiner(modules))
        decode()
    return examiner.origin
