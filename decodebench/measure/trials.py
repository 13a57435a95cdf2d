"""What to run again, and in which other ways, when a target fails for no known cause."""

from dataclasses import replace

from ..families.inputs import Inputs
from ..plan import Target
from ..schema import Cell
from ..targets.base import backend_of

MOST_ITEMS = 8  # batches, where the fault shows only over the whole cell


def unexplained_items(cell: Cell, inputs: Inputs) -> Inputs | None:
    """The batch of the first mismatch that no rival explains."""
    unexplained = next((each for each in cell.findings if each.is_unexplained), None)
    if unexplained is None:
        return None
    case = inputs.case
    items = case.items[: MOST_ITEMS * case.batch_size]
    if unexplained.item is not None:
        at = [each.id for each in case.items].index(unexplained.item)
        items = case.items[at - at % case.batch_size :][: case.batch_size]
    return Inputs(replace(case, items=items), inputs.scratch, inputs.family)


def variants_of(target: Target) -> dict[str, Target]:
    changes = backend_of(target).variants().items()
    return {name: replace(target, keys=target.keys | keys, written=target.written | keys) for name, keys in changes}
