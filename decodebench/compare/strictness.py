"""Finds where the head was judged by a looser precision or tolerance than the base, so its pass may mean less."""

from collections.abc import Mapping, Sequence

from ..precisions import coarseness, key_of, tolerance_for, written_regret
from ..schema import Cell, Tolerance
from .sides import Sighting, worst


def loosened(base: Sequence[Sighting], head: Sequence[Sighting]) -> list[str]:
    if not (base and head):
        return []
    old, new = worst(base), worst(head)
    if not (old.measured and new.measured):
        return []
    precision = new.cell.precision_in_force
    if coarseness(precision) > coarseness(old.cell.precision_in_force):
        return [f"precision {old.cell.precision_in_force} → {precision}"]
    before, after = old.run.suite.tolerances, new.run.suite.tolerances
    if before is None or after is None:  # older runs record none
        return []
    keys = [key_of(precision)] * _is_looser(new.cell, before, after)
    keys += [
        key
        for key in ("int8_cell", "int8_item")
        if after.get(key, 0) < before.get(key, 0) and key_of(precision) == "int8"
    ]
    if old.cell.draws and new.cell.draws and new.cell.draws.tokens < old.cell.draws.tokens:
        keys.append("sampled_tokens")
    return [
        f"tolerances.{key} {before.get(key, 'default')} → {after.get(key, 'default')}"
        for key in keys
        if before.get(key) != after.get(key)
    ]


def eased(measured: Sighting) -> str | None:
    """The written tolerance of the cell's precision, if it is above the default."""
    key, written = key_of(measured.cell.precision_in_force), measured.run.suite.tolerances or {}
    return f"tolerances.{key} is {written[key]:g}" if _is_looser(measured.cell, {}, written) else None


def _is_looser(cell: Cell, before: Mapping[str, float], after: Mapping[str, float]) -> bool:
    """Whether `after` allows more regret than `before`. Without measured noise, any written tolerance is looser."""
    precision = cell.precision_in_force
    usual = tolerance_for(precision, {}, cell.twin.noise).worst_regret if cell.twin else Tolerance().worst_regret
    was, now = (written_regret(precision, each) for each in (before, after))
    return (usual if now is None else now) > (usual if was is None else was)
