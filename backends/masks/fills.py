"""The numbers behind the names of fills."""

from __future__ import annotations


def fill_value(name: str, lowest: float) -> float:
    """`lowest` is the minimum of the type that the graph computes in."""
    return lowest if name == "min" else float(name)
