"""Finds the checks that were observable on the base and are not on the head."""

from collections.abc import Sequence

from ..judge.base import CHECKS, ends_decoding
from ..schema import Cell
from .sides import Sighting


def lost_checks(base: Sequence[Sighting], head: Sequence[Sighting]) -> list[str]:
    before, after = _fullest(base), _fullest(head)
    kept = {name for cell in after for name in _observed(cell)}
    lost = (name for old in before for name in _observed(old) if any(_applies(name, old, new) for new in after))
    return [name for name in dict.fromkeys(lost) if name not in kept]


def _fullest(side: Sequence[Sighting]) -> list[Cell]:
    """The measured cells with the most items, since some checks cannot run on a single item."""
    cells = [each.cell for each in side if each.measured]
    most = max((len(cell.items) for cell in cells), default=0)
    return [cell for cell in cells if len(cell.items) == most]


def _observed(cell: Cell) -> list[str]:
    return [name for name, state in cell.checks.items() if state != "unobservable"]


def _applies(check: str, base: Cell, head: Cell) -> bool:
    """Whether the head should have run the check. It may be retired, cut off by a crash, or for other options."""
    if check in head.checks:
        return True
    if check not in CHECKS or any(ends_decoding(finding.kind) for finding in head.findings):
        return False
    same_options = base.options is not None and base.options == head.options and len(head.items) >= len(base.items)
    return base.precision == head.precision and (same_options or base.inputs_digest == head.inputs_digest)
