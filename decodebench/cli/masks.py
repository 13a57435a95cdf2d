"""decodebench masks"""

from typing import Annotated

import typer

from ..defaults import DEFAULT_STORE
from . import options


def masks(
    targets: options.Targets = None,
    ways: Annotated[
        list[str] | None, typer.Option("--way", "-w", help="Only this way of masking or processor. Repeatable.")
    ] = None,
    pins: options.Pins = None,
    label: options.Label = None,
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Measure which ways of masking are safe on which backend, store the table and print it."""
    from ..masks import exit_code, run_masks
    from ..store import Store
    from .masks_table import print_masks

    result = run_masks(Store(store), targets or (), ways or (), pins or (), label)
    print_masks(result, stderr=as_json)
    if as_json:
        typer.echo(result.model_dump_json().encode())
    raise typer.Exit(exit_code(result, named_targets=bool(targets)))
