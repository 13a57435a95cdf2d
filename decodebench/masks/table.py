"""How the table of safe masks is laid out, in the terminal and on the dashboard alike."""

from itertools import product

from ..schema import MaskResult
from .cases import EMPTY_ROWS, FILLS, PRECISIONS
from .targets import FORCED_FP16, TARGETS

FRAGILE = "safe here, but scan finds a hazard"
IN_FP32 = "safe, but the op stayed in fp32"
FLOAT_COLUMNS = {(each.name, precision) for each in TARGETS for precision in each.precisions if precision != "int8"}
WHAT_FP16_IS = {
    "torch-cpu": "computed in fp16",
    "tensorflow": "computed in fp16",
    "onnxruntime": "an fp16 graph, which may be computed in fp32",
    FORCED_FP16: "forced, as on a phone; ops that XNNPACK lacks stay in fp32",
}
MARKS = {
    "safe": ("✓", "green"),
    IN_FP32: ("=", "green"),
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
    if result.outcome != "safe":
        return result.outcome
    if result.hazards:
        return FRAGILE
    return IN_FP32 if result.stayed_in_fp32 else "safe"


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
    """The way and the mildest fill that are safe in every float column of the whole table, on an empty row too.

    A column that was left out may be the one that fails, so a part of the table recommends nothing.
    """
    columns = FLOAT_COLUMNS - _unavailable(results)
    safe = {
        (each.way, each.fill, each.target, each.precision) for each in results if state_of(each) in ("safe", IN_FP32)
    }
    for fill, ways in product(reversed(FILLS), EMPTY_ROWS.items()):
        if columns and all((way, fill, *column) in safe for way in ways for column in columns):
            return ways[0], fill
    return None


def recommendation(results: list[MaskResult]) -> str:
    if not (found := recommended(results)):
        return "No advice: it takes a way and fill that are safe in every float column of the whole table."
    missing = sorted({target for target, _ in _unavailable(results)})
    caveat = f" This machine could not run {', '.join(missing)}." if missing else ""
    return f"Use {found[0]} with the fill {found[1]}: it is safe in every float column, on an empty row too.{caveat}"


def _unavailable(results: list[MaskResult]) -> set[tuple[str, str]]:
    """The float columns that were tried, and of which every entry was skipped."""
    tried = {(each.target, each.precision) for each in results} & FLOAT_COLUMNS
    return tried - {(each.target, each.precision) for each in results if each.outcome != "skipped"}
