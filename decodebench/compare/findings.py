"""Sorts two sides' findings into new, persisting, fixed and unverified."""

from collections.abc import Iterator, Sequence

from ..judge.base import checks_finding, ends_decoding
from ..schema import Cell, Finding
from .sides import Sighting, item_key, item_keys

FindingKey = tuple[str, str | None, int]  # kind, item and window; the step moves with the tokens
# Machines round differently.
RELATIVE_NOISE, ABSOLUTE_NOISE = 0.05, 1e-4


def is_within(extent: float, seen: float) -> bool:
    return extent <= seen * (1 + RELATIVE_NOISE) + ABSOLUTE_NOISE


def sort_findings(base: Sequence[Sighting], head: Sequence[Sighting]) -> dict[str, list[Finding]]:
    """Failing findings by category. One in any of a side's runs counts, so a later pass hides nothing."""
    before, after = _by_place(base), _by_place(head)
    result: dict[str, list[Finding]] = {"new": [], "persisting": [], "fixed": [], "unverified": []}
    for place, (finding, _) in after.items():
        result["persisting" if place in before else "new"].append(finding)
    for place, (finding, cell) in before.items():
        if place not in after:
            cleared = any(each.measured and _would_show(each.cell, finding, cell) for each in head)
            result["fixed" if cleared else "unverified"].append(finding)
    seen, now = _extents(base), _extents(head)
    worsened = [after[place][0] for place in now if place in seen and not is_within(now[place], seen[place])]
    return result | {"worsened": worsened}


def _extents(side: Sequence[Sighting]) -> dict[FindingKey, float]:
    """The largest extent that any of the side's runs saw for each finding."""
    extents: dict[FindingKey, float] = {}
    for place, finding, cell in _failures(side):
        if finding.extent is not None or cell.evidence:  # cells without evidence predate extents
            extents[place] = max(extents.get(place, 0.0), finding.extent or 0.0)
    return extents


def _by_place(side: Sequence[Sighting]) -> dict[FindingKey, tuple[Finding, Cell]]:
    found: dict[FindingKey, tuple[Finding, Cell]] = {}
    for place, finding, cell in _failures(side):
        # `follows` is an index into its own cell's findings, and would point at the wrong one here.
        found.setdefault(place, (finding.model_copy(update={"follows": None}), cell))
    return found


def _failures(side: Sequence[Sighting]) -> Iterator[tuple[FindingKey, Finding, Cell]]:
    for each in side:
        keys = item_keys(each.cell) if each.cell.findings else {}
        for finding in each.cell.findings:
            if finding.fails:
                item = None if finding.item is None else keys.get(finding.item, finding.item)
                yield (finding.kind, item, finding.window), finding, each.cell


def _would_show(head: Cell, finding: Finding, base: Cell) -> bool:
    """Whether the head decoded the finding's items to the end, under the check that found it."""
    wanted = {item_key(item) for item in base.items if finding.item in (None, item.id)}
    items = [item for item in head.items if item_key(item) in wanted]
    if {item_key(item) for item in items} != wanted:
        return False
    if finding.kind == "token-mismatch" and base.checks.get("reference") == "failed":
        # The check's status may come from another item, hiding that this one had no reference.
        compared = {item_key(item) for item in base.items if item.reference_tokens is not None}
        if any(item.reference_tokens is None and item_key(item) in compared for item in items):
            return False
    ids = {None, finding.item, *(item.id for item in items)}
    if any(ends_decoding(each.kind) and each.item in ids for each in head.findings):
        return False
    # A check that failed on the base must be observable on the head to clear its finding.
    failed = [check for check in checks_finding(finding.kind) if base.checks.get(check) == "failed"]
    return all(head.checks.get(check) != "unobservable" for check in failed)
