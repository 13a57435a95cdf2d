"""Shows what `decodebench.compare` makes of two runs. Every verdict here is that package's."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import pandas as pd
from markupsafe import Markup

from decodebench.compare import CellComparison, Comparison, compare

from ..data.timeline import Selection, Timeline
from . import markup
from .markup import badge, cell_url, link

# The kinds of change, worst first, and the state that lends each its symbol and colour.
LOOKS = {
    "new": "fail",
    "worse": "fail",
    "first measured": "fail",
    "not measured": "error",
    "in doubt": "error",
    "unverified": "error",
    "fixed": "pass",
    "faster": "pass",
    "fewer instructions": "pass",
    "still failing": "fail",
}

Address = Callable[[CellComparison, bool], str]  # of a cell's page, in the base or else the head


def compared(timeline: Timeline, base: Selection, head: Selection) -> Comparison:
    """As `decodebench compare` has it. Raises UsageError where the command would refuse."""
    return compare(timeline.side(base), timeline.side(head))


def warn_if_disjoint(cells: list[CellComparison]) -> None:
    if not any({cell.base_status, cell.head_status} <= {"pass", "fail"} for cell in cells):
        markup.notice("! No cell was measured on both sides, so nothing here shows that they agree.")


def between(base: Selection, head: Selection) -> Address:
    def address(cell: CellComparison, in_base: bool) -> str:
        side = base if in_base or cell.head_status is None else head
        return cell_url(side.key, *(cell.base_place if side is base else (cell.workload, cell.target)))

    return address


def change_table(cells: list[CellComparison], address: Address, persisting: bool = True) -> pd.DataFrame:
    changes = [(change, cell, what) for cell in cells for change, what in _changes(cell)]
    return markup.records(
        {
            "Change": badge(LOOKS[change], change),
            "Cell": cell_link(cell, address, in_base=change in ("fixed", "unverified")),
            "What": what,
        }
        for change, cell, what in sorted(changes, key=lambda each: list(LOOKS).index(each[0]))
        if persisting or change != "still failing"
    )


def cell_link(cell: CellComparison, address: Address, in_base: bool = False) -> Markup:
    return link(address(cell, in_base), f"{cell.workload} on {cell.target}")


def _changes(cell: CellComparison) -> Iterator[tuple[str, str]]:
    measured_before = cell.base_status in ("pass", "fail")
    unseen = "could not have shown it" if cell.head_status else "did not run this cell"
    sorted_findings = (
        ("new", cell.new if measured_before else [], ""),
        ("first measured", [] if measured_before else cell.new, " (the base did not measure this cell)"),
        ("unverified", cell.unverified, f" (in the base; the head {unseen})"),
        ("fixed", cell.fixed, ""),
        ("still failing", cell.persisting, ""),
    )
    for change, findings, remark in sorted_findings:
        if findings:
            yield change, ", ".join(dict.fromkeys(finding.kind for finding in findings)) + remark
    if cell.worse_figures:
        yield "worse", "; ".join(cell.worse_figures)
    if cell.doubts:
        yield "in doubt", "; ".join(cell.doubts)
    if cell.gap:
        yield "not measured", cell.gap
    if cell.latency and cell.latency.verdict == "faster":
        yield "faster", f"{cell.latency.ratio:.2f}× the base's time"
    if cell.instructions and cell.instructions.verdict == "fewer":
        yield "fewer instructions", cell.instructions.figure


def difference_table(cells: list[CellComparison]) -> pd.DataFrame:
    targets: dict[tuple[str, str | None, str | None], dict[str, None]] = defaultdict(dict)
    for cell in cells:
        for each in cell.differences:
            targets[f"{each.aspect} {each.name}".strip(), each.base, each.head][cell.target] = None
    return markup.records(
        {"What": what, "Base": base, "Head": head, "Targets": ", ".join(names)}
        for (what, base, head), names in targets.items()
    )
