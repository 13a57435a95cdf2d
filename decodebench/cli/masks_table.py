"""The table of safe masks in the terminal: one mark for each precision."""

from collections import Counter
from itertools import product

from rich import box
from rich.table import Table
from rich.text import Text

from ..masks.cases import FILLS, NAMES
from ..masks.table import MARKS, columns_of, recommendation, recommended, state_of, what_fp16_is
from ..schema import MaskResult, Run
from .terminal import console_on, plain


def print_masks(run: Run, stderr: bool = False) -> None:
    console = console_on(stderr)
    if recommended(run.masks):
        console.print(plain(recommendation(run.masks), "bold"), soft_wrap=True)
    console.print(_table(run.masks))
    for target in (target for target, precisions in columns_of(run.masks).items() if "fp16" in precisions):
        console.print(plain(f"fp16 on {target}: {what_fp16_is(target)}", "dim"))
    shown = {state_of(result) for result in run.masks}
    legend = (Text.assemble(mark, f" {state}") for state, mark in MARKS.items() if state in shown)
    console.print(Text("   ").join(legend))
    unmeasured = (result for result in run.masks if result.outcome in ("skipped", "error"))
    for (outcome, detail), count in Counter((result.outcome, result.detail) for result in unmeasured).items():
        console.print(plain(f"{count} {outcome}: {detail}", "dim"), soft_wrap=True)
    outcomes = Counter(each.outcome for each in run.masks)
    counts = ", ".join(f"{count} {name}" for name, count in outcomes.most_common())
    console.print(plain(f"Run {run.id}: {counts}", "bold"), soft_wrap=True)


def _table(results: list[MaskResult]) -> Table:
    marks = {(each.way, each.fill, each.target, each.precision): MARKS[state_of(each)] for each in results}
    columns = columns_of(results)
    table = Table("way", "fill", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for target, precisions in columns.items():
        table.add_column(target.replace(":", "\n") + "\n" + " ".join(precisions), overflow="fold")
    rows = {(each.way, each.fill) for each in results}
    for way, fill in product(NAMES, FILLS):
        if (way, fill) not in rows:
            continue
        cells = []
        for target, precisions in columns.items():
            own = [marks.get((way, fill, target, precision), (" ", "")) for precision in precisions]
            cells.append(Text("    ").join(Text(mark, style) for mark, style in own))
        table.add_row(way, fill, *cells)
    return table
