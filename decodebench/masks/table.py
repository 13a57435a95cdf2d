"""How the table of safe masks is laid out, in the terminal and on the dashboard alike."""

from itertools import product

from ..schema import MaskResult
from .cases import FILLS, PRECISIONS
from .targets import FORCED_FP16

FRAGILE = "safe here, but scan finds a hazard"
SINGLE_WAYS = ("select", "add", "scatter")  # the plainest first
WHAT_FP16_IS = {
    "torch-cpu": "computed in fp16",
    "tensorflow": "computed in fp16",
    "onnxruntime": "an fp16 graph, which may be computed in fp32",
    FORCED_FP16: "computed in fp16 by XNNPACK, as on a phone",
}
MARKS = {
    "safe": ("✓", "green"),
    FRAGILE: ("?", "yellow"),
    "nan": ("N", "red"),
    "invalid-token": ("I", "red"),
    "wrong-token": ("W", "red"),
    "leak": ("L", "red"),
    "distorted": ("D", "red"),
    "crash": ("C", "red"),
    "skipped": ("–", "dim"),
    "error": ("!", "yellow"),
}


def state_of(result: MaskResult) -> str:
    return FRAGILE if result.outcome == "safe" and result.hazards else result.outcome


def columns_of(results: list[MaskResult]) -> dict[str, list[str]]:
    """Each target's precisions."""
    measured = {(each.target, each.precision) for each in results}
    columns = {}
    for target in dict.fromkeys(each.target for each in results):
        columns[target] = [precision for precision in PRECISIONS if (target, precision) in measured]
    return columns


def what_fp16_is(target: str) -> str:
    return WHAT_FP16_IS.get(target, "fp16 constants, computed in fp32")


def recommended(results: list[MaskResult]) -> tuple[str, str] | None:
    """The way and fill that are safe in every float column that was measured, on an empty row too."""
    floats = [each for each in results if each.precision != "int8"]
    columns = {(each.target, each.precision) for each in floats if each.outcome not in ("skipped", "error")}
    safe = {(each.way, each.fill, each.target, each.precision) for each in floats if state_of(each) == "safe"}
    for way, fill in product(SINGLE_WAYS, FILLS):
        if columns and all((row, fill, *column) in safe for row in (way, "empty-row") for column in columns):
            return way, fill
    return None


def recommendation(results: list[MaskResult]) -> str:
    if not (found := recommended(results)):
        return "These entries show no way and fill to be safe in every float column, on an empty row too."
    real_fp16 = any(each.target == FORCED_FP16 and each.outcome == "safe" for each in results)
    caveat = "" if real_fp16 else ", though none of them computes in fp16 on TFLite"
    return f"Use {found[0]} with the fill {found[1]}: it is safe in every float column, on an empty row too{caveat}."
