"""decodebench merge"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ..defaults import DEFAULT_STORE
from . import options


def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="STORE...", help="The stores to copy from.")],
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Add the runs of other stores, such as those of shards and other machines, to this one."""
    from ..store import Store, merging
    from ..support.text import visible

    merged = merging.merge(sources, Store(store))
    for problem in merged.problems:
        typer.echo(visible(f"warning: {problem}"), err=True)
    added = f"runs {merged.runs}, traces {merged.traces}, sign-offs {merged.signoffs}"
    added += f", hunts {merged.hunts}" if merged.hunts else ""
    typer.echo(visible(f"New in {store}: {added}"), err=as_json)
    if as_json:
        typer.echo(json.dumps(asdict(merged)))
    raise typer.Exit(3 if merged.problems else 0)
