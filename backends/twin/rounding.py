"""How each precision rounds a tensor. The result is in fp32 again."""

from __future__ import annotations

import re

import torch

MANTISSA_BITS = {"fp32": 23, "fp16": 10, "bf16": 7, "fp8": 3}
BLOCK = 32


def to_float(values: torch.Tensor, precision: str) -> torch.Tensor:
    """Rounds the mantissa only. `ranges.py` deals with values outside the type's range."""
    if precision == "bf16":
        return values.bfloat16().float()
    dropped = 23 - MANTISSA_BITS[precision]
    if not dropped:
        return values
    return (
        (values.contiguous().view(torch.int32) + (1 << dropped - 1)).bitwise_and_(-(1 << dropped)).view(torch.float32)
    )


def to_integers(values: torch.Tensor, bits: int, scales: str, dither: bool = False) -> torch.Tensor:
    """Symmetric, with a scale for each `block`, `row` or `tensor`. With `dither`, the grid is shifted at random."""
    width = values.shape[-1]
    size = values.numel() if scales == "tensor" else BLOCK if scales == "block" and width % BLOCK == 0 else width
    groups = values.reshape(-1, size)
    step = groups.abs().amax(1, keepdim=True).clamp_min(1e-30) / (2 ** (bits - 1) - 1)
    return _on_grid(groups, step, dither).view(values.shape)


def weight_in(precision: str, weight: torch.Tensor, dither: bool = False) -> torch.Tensor:
    """Rounds a weight (input axis last) as `precision` usually stores it. Integers apply only to matrices."""
    if precision in MANTISSA_BITS:
        factor = 1 + torch.rand(()) if dither else 1.0
        return to_float(weight * factor, precision) / factor
    bits = int(re.findall(r"\d+", precision)[0])
    if weight.ndim != 2:
        return weight
    if not precision.startswith("q") or weight.shape[1] % BLOCK:
        return to_integers(weight, bits, "row" if bits >= 8 else "block", dither)
    return _in_ggml_blocks(weight.reshape(-1, BLOCK), bits, precision.endswith("_0"), dither).view(weight.shape)


def _in_ggml_blocks(blocks: torch.Tensor, bits: int, symmetric: bool, dither: bool) -> torch.Tensor:
    if not symmetric:
        low, high = blocks.aminmax(dim=1, keepdim=True)
        return low + _on_grid(blocks - low, (high - low).clamp_min(1e-30) / (2**bits - 1), dither)
    if bits == 8:
        return to_integers(blocks, bits, "row", dither)
    # The value of the largest magnitude gets the lowest code, which has no positive counterpart.
    half = 2 ** (bits - 1)
    step = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -half
    step = torch.where(step == 0, 1.0, step)
    return (_on_grid(blocks, step, dither) / step).clamp_max(half - 1) * step


def _on_grid(values: torch.Tensor, step: torch.Tensor, dither: bool) -> torch.Tensor:
    if dither:  # a slightly different step rounds every value anew, and leaves zero where it is
        step = step * (0.9 + 0.2 * torch.rand(step.shape, device=step.device))
    return (values / step).round_().mul_(step)
