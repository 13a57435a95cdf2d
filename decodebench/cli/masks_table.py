"""The table of safe masks in the terminal: one mark for each precision."""

from collections import Counter

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..masks.cases import FILLS, NAMES, PRECISIONS
from ..records import MaskResult, Run
from .matrix import plain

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


def print_masks(run: Run, stderr: bool = False) -> None:
    console = Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = 160
    console.print(_table(run.masks))
    shown = {_state(result) for result in run.masks}
    legend = (Text.assemble(mark, f" {state}") for state, mark in MARKS.items() if state in shown)
    console.print(Text("   ").join(legend))
    unmeasured = (result for result in run.masks if result.outcome in ("skipped", "error"))
    for (outcome, detail), count in Counter((result.outcome, result.detail) for result in unmeasured).items():
        console.print(plain(f"{count} {outcome}: {detail}", "dim"), soft_wrap=True)
    counts = ", ".join(f"{count} {name}" for name, count in Counter(each.outcome for each in run.masks).most_common())
    console.print(plain(f"Run {run.id}: {counts}", "bold"), soft_wrap=True)


def _state(result: MaskResult) -> str:
    return FRAGILE if result.outcome == "safe" and result.hazards else result.outcome


def _table(results: list[MaskResult]) -> Table:
    marks = {(each.way, each.fill, each.target, each.precision): MARKS[_state(each)] for each in results}
    measured = {(each.target, each.precision) for each in results}
    columns = {each.target: [kind for kind in PRECISIONS if (each.target, kind) in measured] for each in results}
    table = Table("way", "fill", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for target, precisions in columns.items():
        table.add_column(target.replace(":", "\n") + "\n" + " ".join(precisions), overflow="fold")
    rows = {(each.way, each.fill) for each in results}
    for way in NAMES:
        for fill in (fill for fill in FILLS if (way, fill) in rows):
            cells = (
                Text("    ").join(Text(*marks.get((way, fill, target, kind), (" ", ""))) for kind in precisions)
                for target, precisions in columns.items()
            )
            table.add_row(way, fill, *cells)
    return table
