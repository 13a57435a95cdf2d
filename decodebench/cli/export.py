"""decodebench export"""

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
    import codecs
    import sys

    from ..store import Store
    from ..store.tables import frame_of, stored_runs
    from ..support.spreadsheet import to_csv
    from ..support.text import visible

    runs, problems = stored_runs(Store(store), names or ())
    content = to_csv(frame_of(runs, table))
    if out:
        try:
            out.write_bytes(content)
        except OSError as error:
            raise UsageError(f"cannot write {out}: {error.strerror}") from None
    else:
        content = content.removeprefix(codecs.BOM_UTF8)  # it helps Excel, and trips up the tools of a pipeline
        if sys.stdout.isatty():
            content = "".join(visible(line) + "\n" for line in content.decode().split("\r\n")[:-1]).encode()
        typer.echo(content, nl=False)
    for problem in problems:
        typer.echo(visible(f"warning: {problem}, and is left out"), err=True)
    raise typer.Exit(3 if problems else 0)
