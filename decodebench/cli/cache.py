"""decodebench cache"""

import json
from typing import Annotated

import typer

from . import options

app = typer.Typer(help="List and prune cached environments, exports and results.", rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def default(context: typer.Context, as_json: options.Json = False) -> None:
    if context.invoked_subcommand is None:
        sizes(as_json)


@app.command("list")
def sizes(as_json: options.Json = False) -> None:
    """Show the size of each kind of entry."""
    from rich.filesize import decimal

    from ..support import cache, housekeeping

    kinds = housekeeping.sizes()
    typer.echo(cache.root(), err=as_json)
    for kind, (count, size) in kinds.items():
        typer.echo(f"  {kind:14}{count:7} entries{decimal(size):>12}", err=as_json)
    if as_json:
        typer.echo(json.dumps({kind: {"entries": count, "bytes": size} for kind, (count, size) in kinds.items()}))


@app.command()
def prune(
    days: Annotated[float, typer.Option(min=0, help="Remove what has not been used for this many days.")] = 30,
    everything: Annotated[bool, typer.Option("--all", help="Remove every entry.")] = False,
    as_json: options.Json = False,
) -> None:
    """Remove old entries, and the remains of interrupted builds. Stores are never touched."""
    from rich.filesize import decimal

    from ..support import housekeeping

    count, size = housekeeping.prune(0 if everything else days)
    typer.echo(f"Removed {count} entries, {decimal(size)}", err=as_json)
    if as_json:
        typer.echo(json.dumps({"entries": count, "bytes": size}))
