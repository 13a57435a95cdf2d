"""How the table of safe masks is laid out, in the terminal and on the dashboard alike."""

from ..schema import MaskResult
from .cases import PRECISIONS

FRAGILE = "safe here, but scan finds a hazard"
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
