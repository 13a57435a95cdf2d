"""A history and a bisection in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from ..compare import wording
from ..compare.instructions import instruction_change
from ..compare.sides import Sighting, sightings
from ..history.bisection import Bisection
from ..schema import Cell, Run
from ..support.text import MARKS
from .compare_table import instruction_verdict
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
            stretches[-1][1].append(_name(run))
        for at, (result, names) in enumerate(stretches):
            span = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]} ({len(names)})"
            table.add_row(plain("" if at else " on ".join(key)), plain(span), result)
    console = console_on(stderr)
    console.print(table)
    if any(cell.instructions for run in runs for cell in run.cells):
        console.print()
        console.print(_instructions(runs))
    console.print(plain(hint, "dim"), soft_wrap=True)


def _name(run: Run) -> str:
    return (run.label or run.id).split()[-1]


def _instructions(runs: Sequence[Run]) -> Table:
    """Each count beside the one before it. Revisions keep their order, which need not be that of their runs' dates."""
    table = Table("cell", "revision", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in ("instructions a token", "in total"):
        table.add_column(heading, justify="right")
    table.add_column("change")
    for place in sightings(runs):
        own = [Sighting(run, cell) for run in runs for cell in run.cells if (cell.workload, cell.target) == place]
        if not any(each.cell.instructions for each in own):
            continue
        earlier: list[Sighting] = []
        for at, each in enumerate(own):
            row = [plain("" if at else " on ".join(place)), plain(_name(each.run))]
            if count := each.cell.instructions:
                change = instruction_change(earlier, [each])
                table.add_row(*row, f"{count.per_token:,}", f"{count.total:,}", instruction_verdict(change))
                earlier = [each]
            else:
                table.add_row(*row, Text("not counted", "yellow"))
    return table


def _result(cell: Cell | None) -> Text:
    if cell is None:
        return Text("")
    mark, style = MARKS[cell.state]
    text = plain(f"{mark} {cell.state}" + (f": {cell.reason}" if cell.reason else ""), style)
    if unobserved := wording.unobserved(cell):
        text += Text(f" ({unobserved})", "dim")
    return text


def print_bisection(result: Bisection, slowdown: bool, instructions: bool, stderr: bool) -> None:
    console, package = console_on(stderr), result.package
    lines = [plain(f"{each.workload} on {each.target}: {each.what}", "red") for each in result.symptoms]
    if result.mended and result.first_bad:
        verdict = f"It was mended in {package} {result.last_good}; the last release with it is {result.first_bad}."
    elif result.mended and result.candidates:
        unknown = ", ".join(result.candidates[:-1])
        verdict = f"It was mended after {result.candidates[-1]} and by {result.last_good}: {unknown} could not tell."
    elif result.first_bad:
        verdict = f"The first bad revision is {package} {result.first_bad}; the last good one is {result.last_good}."
    elif result.candidates:
        verdict = (
            f"The first bad revision is one of {', '.join(result.candidates)}: all but the last were stepped over."
        )
    else:
        good, bad = (step.revision for step in result.steps)
        verdict = f"Nothing changed for the worse between {package} {good} and {bad}."
        if instructions:
            verdict += " Only instructions were judged."
        elif not slowdown:
            verdict += " Latency was not judged; --slowdown does that."
    for line in (*lines, plain(verdict, "bold")):
        console.print(line, soft_wrap=True)
