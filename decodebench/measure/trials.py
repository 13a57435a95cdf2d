"""Runs a target that fails in other ways, on the item that failed, to see which of them is right."""

from collections.abc import Iterator
from dataclasses import replace

from ..families.inputs import Inputs
from ..plan import Target
from ..schema import Cell
from ..targets.base import backend_of

MISMATCHES = ("token-mismatch", "score-mismatch")
MOST_ITEMS = 8  # batches, where the fault shows only over the whole cell


def trials_for(cell: Cell, inputs: Inputs, target: Target) -> Iterator[tuple[str, Inputs, Target]]:
    """None are needed where the cause is known."""
    roots = [each for each in cell.findings if each.fails and each.follows is None]
    unexplained = next((each for each in roots if each.kind in MISMATCHES and "rival" not in each.evidence), None)
    if unexplained is None:
        return
    case = inputs.case
    items = case.items[: MOST_ITEMS * case.batch_size]
    if unexplained.item is not None:
        at = [each.id for each in case.items].index(unexplained.item)
        items = case.items[at - at % case.batch_size :][: case.batch_size]
    narrowed = Inputs(replace(case, items=items), inputs.scratch, inputs.family)
    for name, keys in backend_of(target).variants().items():
        yield name, narrowed, replace(target, keys=target.keys | keys, written=target.written | keys)
