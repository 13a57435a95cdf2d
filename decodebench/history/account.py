"""What asv prints first for a commit: what failed, and why a series got no value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..schema import Cell, Run
from ..support.text import counted, visible
from . import series
from .series import Catalog


def account_of(catalog: Catalog, runs: Sequence[Run]) -> list[str]:
    """The lines for one commit's runs."""
    cells = [cell for run in runs for cell in run.cells]
    failing = [cell for cell in cells if cell.status == "fail"]
    errors = [cell for cell in cells if cell.status == "error"]
    lines = [f"Of {counted(len(cells), 'cell')}, {len(failing)} failed and {len(errors)} could not be measured."]
    for cell in failing:
        lines += _failure(cell)
    lines += [f"{cell.workload} on {cell.target} could not be measured: {cell.reason}" for cell in errors]
    lines += [f"{', '.join(places)}: {reason}" for reason, places in left_out(catalog, runs).items()]
    return [visible(line) for line in lines]


def left_out(catalog: Catalog, runs: Sequence[Run]) -> dict[str, list[str]]:
    """Each reason why a value is missing from a series, with the cells that it applies to."""
    places = defaultdict(list)
    for run in runs:
        for cell in run.cells:
            if cell.status != "error" and (reason := _why_left_out(catalog, run, cell)):
                places[reason].append(f"{cell.workload} on {cell.target}")
    return places


def _failure(cell: Cell) -> Iterator[str]:
    """Lines for the first failing finding of each kind, then the command that reproduces the very first."""
    findings = [each for each in cell.findings if each.fails and each.follows is None]
    for kind in dict.fromkeys(each.kind for each in findings):
        first = next(each for each in findings if each.kind == kind)
        yield f"{cell.workload} on {cell.target} fails with {kind}: {first.message}"
    if findings:
        yield f"  reproduce, with this commit checked out: {findings[0].reproduce}"


def _why_left_out(catalog: Catalog, run: Run, cell: Cell) -> str | None:
    if cell.status == "skipped":
        return f"skipped: {cell.reason}"
    tracked = next((each for each in catalog.cells if series.is_tracked_as(cell, each)), None)
    if tracked is None:
        return "left out, since the commit that named the benchmarks lacks this cell or defines it otherwise"
    if run.suite.timed_items != tracked.timed_items:
        return "no times, since the commit that named the benchmarks times another number of items"
    if reason := series.why_no_samples(cell):
        return f"no times or memory, since {reason}"
    marks = [busy for process in cell.latency.processes for busy in process.busy] if cell.latency else []
    if any(marks):
        return f"{sum(marks)} of {len(marks)} wall times left out, since the machine was busy; CPU times are kept"
    return None
