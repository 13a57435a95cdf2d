"""Judge one op from the arrays that went in and came out, whichever framework ran it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

# Op names of TFLite, ONNX and PyTorch, in lower case and without underscores.
_SIGNS = {"add": "+", "sub": "−", "rsub": "−", "mul": "×", "div": "/", "truediv": "/"}
_CASTS = {"cast", "castlike", "to", "tocopy", "copy"}
_ACCUMULATING = {
    *("matmul", "batchmatmul", "fusedmatmul", "mm", "bmm", "addmm", "baddbmm", "gemm", "linear", "fullyconnected"),
    *("einsum", "conv", "conv1d", "conv2d", "convolution", "depthwiseconv2d", "addn", "sum", "reducesum", "cumsum"),
    *("mean", "reducemean", "prod", "reduceprod", "pow", "layernormalization", "nativelayernorm", "layernorm"),
}
_UNINITIALISED = {"empty", "emptylike", "emptystrided", "newempty", "newemptystrided"}

_SMALLEST_FILL = 1e4
_NEAR_MINIMUM = 0.98  # a fill with a score added is still a fill, as is bfloat16's minimum held in float32


class Found(Exception):
    """Ends the replay of a graph at its first bad op."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.report = report


def blame(op: str, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> dict[str, Any] | None:
    """Return `{"mask", "detail", "made_nan"}` if the op's output is bad, and None if it is healthy.

    Bad is NaN, +inf, or −inf that overflowed from ordinary numbers. A fill that overflows to −inf still masks, so
    the blame falls on the op that cannot cope with it. Call this in execution order and stop at the first answer.
    Pass scalar operands as 0-d arrays, and the inputs of an in-place op as they were before it ran.
    """
    name = op.lower().replace("_", "")
    if name in _UNINITIALISED:
        return None
    operands = [np.asarray(value) for value in inputs if np.asarray(value).dtype.kind in "fiub"]
    with np.errstate(all="ignore"):
        for output in map(np.asarray, outputs):
            if output.dtype.kind != "f" or np.isfinite(output).all():
                continue
            cause = _cause(name, operands, output)
            if cause:
                mask, detail = cause
                return {"mask": mask, "detail": detail, "made_nan": bool(np.isnan(output).any())}
    return None


def _cause(name: str, operands: list[np.ndarray], output: np.ndarray) -> tuple[bool, str] | None:
    if name in _SIGNS and len(operands) >= 2 and _broadcasts(operands[:2], output):
        left, right = operands[1::-1] if name == "rsub" else operands[:2]
        return _arithmetic_cause(_SIGNS[name], left, right, output)
    floats = [operand for operand in operands if operand.dtype.kind == "f"]
    broken = ~(output < np.inf)
    if not broken.any():
        return _overflow_cause(name, floats, output)
    result = "NaN" if np.isnan(output).any() else "+inf"
    if any(np.isnan(operand).any() for operand in floats):
        return False, "reads NaN from an input or a weight"
    if any(np.isposinf(operand).any() for operand in floats):
        return False, "reads +inf from an input or a weight"
    if "softmax" in name and floats and floats[0].shape == output.shape and _is_mask(floats[0])[broken].all():
        return True, "takes a softmax over a fully masked row"
    if "attention" in name:  # fused: the scores are hidden, and most masks have nothing to do with a NaN
        if any(operand.ndim and _is_mask(operand).all(axis=-1).any() for operand in floats):
            return True, "attends over a fully masked row"
    elif any(np.isneginf(operand).any() for operand in floats):
        return True, f"turns a mask of −inf into {result}"
    elif any(_near_minimum(operand).any() for operand in floats if operand.dtype != np.float16):
        return True, f"turns a mask of the lowest float into {result}"
    return False, "computes NaN from finite numbers" if result == "NaN" else f"overflows {output.dtype} to +inf"


def _arithmetic_cause(sign: str, left: np.ndarray, right: np.ndarray, output: np.ndarray) -> tuple[bool, str] | None:
    """Look only at the operands of the elements that went bad: a mask elsewhere in the tensor proves nothing."""
    odd = ~np.isfinite(output)
    a, b, result = np.broadcast_to(left, output.shape)[odd], np.broadcast_to(right, output.shape)[odd], output[odd]
    masked = (_is_mask(a) & (_is_mask(b) | _is_modest(b))) | (_is_mask(b) & _is_modest(a))
    if sign == "/":
        masked &= b != 0
    bad = ~np.isneginf(result) | ~(masked | np.isneginf(a) | np.isneginf(b))
    if not bad.any():
        return None
    at = int(np.argmax(bad & masked)) if (bad & masked).any() else int(np.argmax(bad))
    if np.isnan(a[at]) or np.isnan(b[at]):
        return False, "reads NaN from an input or a weight"
    first, second = (b[at], a[at]) if sign == "×" and b[at] == 0 else (a[at], b[at])
    detail = f"computes {_number(first)} {sign} {_number(second)}"
    if np.isinf(result[at]) and np.isfinite(first) and np.isfinite(second) and second != 0:
        detail += f", which overflows {output.dtype} to {_number(result[at])}"
    return bool(masked[at]), detail


def _overflow_cause(name: str, floats: list[np.ndarray], output: np.ndarray) -> tuple[bool, str] | None:
    """Most ops that return −inf were asked to (a fill, a select, log 0); only casts and arithmetic can overflow."""
    lost = np.isneginf(output)
    if name in _CASTS:
        sources = [operand for operand in floats if operand.shape == output.shape]
        if not sources:
            return None
        source = sources[-1] if name == "copy" else sources[0]
        if _is_mask(source)[lost].all():
            return None
    elif name not in _ACCUMULATING or any(_is_mask(operand).any() for operand in floats):
        return None
    return False, f"overflows {output.dtype} to −inf"


def _is_mask(values: np.ndarray) -> np.ndarray:
    """−inf, the lowest float, or a round fill such as −1e9; a merely large activation is none of these."""
    exponent = np.log10(-values.astype(np.float64))
    round_fill = (values <= -_SMALLEST_FILL) & (np.abs(exponent - np.round(exponent)) < 1e-6)
    return _near_minimum(values) | round_fill | (values == float(np.finfo(np.float16).min))


def _near_minimum(values: np.ndarray) -> np.ndarray:
    # A Python scalar arrives as float64 and holds float32's minimum.
    lowest = float(np.finfo(np.float16 if values.dtype == np.float16 else np.float32).min)
    return values.astype(np.float64) <= _NEAR_MINIMUM * lowest


def _is_modest(values: np.ndarray) -> np.ndarray:
    return np.abs(values.astype(np.float64)) < _SMALLEST_FILL


def _broadcasts(operands: list[np.ndarray], output: np.ndarray) -> bool:
    try:
        return np.broadcast_shapes(output.shape, *(operand.shape for operand in operands)) == output.shape
    except ValueError:
        return False


def _number(value: Any) -> str:
    return "+inf" if value == np.inf else f"{float(value) + 0.0:.5g}".replace("-", "−")
