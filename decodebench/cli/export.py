"""decodebench export"""

import itertools
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from ..defaults import DEFAULT_STORE
from ..errors import UsageError
from . import options


def export(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="Labels, run ids, commits or tags. Default: all.")
    ] = None,
    table: Annotated[str, typer.Option("--table", help="cells, items, findings, samples or versions.")] = "cells",
    out: Annotated[Path | None, typer.Option("--out", metavar="FILE", help="Default: standard output.")] = None,
    store: options.StoreFolder = DEFAULT_STORE,
) -> None:
    """Write the stored history as tidy CSV."""
    from ..store import Store
    from ..store.tables import columns_of, rows_of, stored_runs
    from ..support.spreadsheet import csv_lines
    from ..support.text import visible

    columns = columns_of(table)
    runs, problems = stored_runs(Store(store), names or ())
    by_run = (csv_lines(map(row.get, columns) for row in rows_of(run, table)) for run in runs)
    parts = itertools.chain([csv_lines([columns])], by_run)
    if out:
        _write(parts, out)
    else:
        _print(parts)
    for problem in problems:
        typer.echo(visible(f"warning: {problem}, and is left out"), err=True)
    raise typer.Exit(3 if problems else 0)


def _write(parts: Iterable[str], out: Path) -> None:
    """The byte-order mark makes Excel read Chinese as UTF-8."""
    try:
        with out.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            file.writelines(parts)
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from None


def _print(parts: Iterable[str]) -> None:
    """With no byte-order mark, which trips up the tools of a pipeline."""
    from ..support.text import visible

    for part in parts:
        shown = "".join(visible(line) + "\n" for line in part.split("\r\n")[:-1]) if sys.stdout.isatty() else part
        typer.echo(shown.encode(errors="backslashreplace"), nl=False)
