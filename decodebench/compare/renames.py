"""Finds a renamed cell's counterpart in the base, so that renaming a cell does not escape comparison."""

from collections.abc import Mapping, Sequence

from ..schema import Cell
from .sides import Place, Sighting, item_key, worst

Cells = Mapping[Place, Sequence[Sighting]]


def former_places(before: Cells, after: Cells) -> dict[Place, Place]:
    """Maps each cell that is new on the head to the most similar base cell that has left the suite."""
    suites = [each.run.suite for side in after.values() for each in side]
    gone = [
        worst(side)
        for (workload, target), side in before.items()
        if (workload, target) not in after
        and not any(workload in suite.workloads and target in suite.targets for suite in suites)
    ]
    found = {}
    for place in (place for place in after if place not in before):
        new = worst(after[place]).cell
        alike = [old.cell for old in gone if old.measured and _same_work(old.cell, new) and _same_target(old.cell, new)]
        if alike:
            old = max(alike, key=lambda old: _likeness(old, new))
            found[place] = old.workload, old.target
    return found


def _same_work(old: Cell, new: Cell) -> bool:
    if old.workload == new.workload or (old.inputs_digest and old.inputs_digest == new.inputs_digest):
        return True
    shared = set(map(item_key, old.items)) & set(map(item_key, new.items))
    return bool(shared) and old.options is not None and old.options == new.options


def _same_target(old: Cell, new: Cell) -> bool:
    return old.target == new.target or (old.backend, old.precision) == (new.backend, new.precision)


def _likeness(old: Cell, new: Cell) -> int:
    facts = ("workload", "target", "inputs_digest", "workload_digest", "settings")
    return sum(getattr(old, fact) == getattr(new, fact) for fact in facts)
