"""A history and a bisection in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from ..compare import wording
from ..history.bisection import Bisection
from ..schema import Cell, Run
from ..support.text import MARKS
from .terminal import console_on, plain


def print_history(runs: Sequence[Run], hint: str, stderr: bool) -> None:
    """For each cell, a row for every stretch of revisions that ended the same way."""
    table = Table("cell", "revisions", "result", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for key in dict.fromkeys((cell.workload, cell.target) for run in runs for cell in run.cells):
        stretches: list[tuple[Text, list[str]]] = []
        for run in runs:
            result = _result(next((cell for cell in run.cells if (cell.workload, cell.target) == key), None))
            if not stretches or stretches[-1][0] != result:
                stretches.append((result, []))
            stretches[-1][1].append((run.label or run.id).split()[-1])
        for at, (result, names) in enumerate(stretches):
            span = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]} ({len(names)})"
            table.add_row(plain("" if at else " on ".join(key)), plain(span), result)
    console = console_on(stderr)
    console.print(table)
    console.print(plain(hint, "dim"), soft_wrap=True)


def _result(cell: Cell | None) -> Text:
    if cell is None:
        return Text("")
    mark, style = MARKS[cell.state]
    text = plain(f"{mark} {cell.state}" + (f": {cell.reason}" if cell.reason else ""), style)
    if unobserved := wording.unobserved(cell):
        text += Text(f" ({unobserved})", "dim")
    return text


def print_bisection(result: Bisection, slowdown: bool, stderr: bool) -> None:
    console, package = console_on(stderr), result.package
    lines = [plain(f"{each.workload} on {each.target}: {each.what}", "red") for each in result.symptoms]
    if result.first_bad:
        verdict = f"The first bad revision is {package} {result.first_bad}; the last good one is {result.last_good}."
    elif result.candidates:
        verdict = (
            f"The first bad revision is one of {', '.join(result.candidates)}: all but the last were stepped over."
        )
    else:
        good, bad = (step.revision for step in result.steps)
        verdict = f"Nothing changed for the worse between {package} {good} and {bad}."
        if not slowdown:
            verdict += " Latency was not judged; --slowdown does that."
    for line in (*lines, plain(verdict, "bold")):
        console.print(line, soft_wrap=True)
