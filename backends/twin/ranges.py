"""Finds the largest magnitude that each op reaches, and simulates norms whose squares overflow fp16."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

FP16_MAX = 65504.0


def is_norm(module: torch.nn.Module) -> bool:
    return type(module).__name__.endswith("Norm")


@contextmanager
def watching_ranges(model: torch.nn.Module) -> Iterator[dict[tuple[str, str], float]]:
    """Records the largest magnitude by module and op. Masks are left out, since they pass through no leaf module."""
    largest: dict[tuple[str, str], float] = {}

    def watch(name: str, module: torch.nn.Module) -> Any:
        def note(_: Any, arguments: tuple[Any, ...], output: Any) -> None:
            kind = type(module).__name__
            inner = {f"{kind}'s square": _squares(module, arguments[0])} if is_norm(module) and arguments else {}
            for op, values in ({kind: output} | inner).items():
                if isinstance(values, torch.Tensor) and values.is_floating_point() and values.numel():
                    size = float(values.nan_to_num(0, 0, 0).abs().max())
                    largest[name, op] = max(size, largest.get((name, op), 0.0))

        return module.register_forward_hook(note)

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if not any(module.children()):
                hooks.enter_context(watch(name, module))
        yield largest


def overflow_norms(model: torch.nn.Module, hooks: ExitStack) -> None:
    """Makes norms overflow as in fp16: an infinite variance scales a row by 0, which leaves only the bias."""

    def overflowed(module: Any, arguments: tuple[Any, ...], output: torch.Tensor) -> torch.Tensor:
        lost = _squares(module, arguments[0]).amax(-1, keepdim=True) > FP16_MAX
        bias = getattr(module, "bias", None)
        return torch.where(lost, 0.0 if bias is None else bias, output)

    for module in filter(is_norm, model.modules()):
        hooks.enter_context(module.register_forward_hook(overflowed))


def _squares(norm: torch.nn.Module, values: torch.Tensor) -> torch.Tensor:
    return (values if "RMS" in type(norm).__name__ else values - values.mean(-1, keepdim=True)).square()
