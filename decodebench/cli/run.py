"""decodebench run"""

from typing import Annotated

import typer

from ..defaults import DEFAULT_STORE
from . import options


def run(
    suite: options.SuiteArgument = None,
    targets: options.Targets = None,
    workloads: options.Workloads = None,
    items: Annotated[list[str] | None, typer.Option("--item", help="Only this item and its batch. Repeatable.")] = None,
    pins: options.Pins = None,
    python: options.Python = None,
    label: options.Label = None,
    shard: Annotated[
        str | None, typer.Option("--shard", metavar="I/N", help="Only the I-th of N parts of the cells, from 1.")
    ] = None,
    reuse: Annotated[
        bool, typer.Option("--reuse", help="Take each stored cell whose plan, files and environment are unchanged.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Reuse nothing, not even the reference's or emulated decodes.")
    ] = False,
    jobs: options.Jobs = None,
    cluster: Annotated[
        str | None, typer.Option("--cluster", metavar="ADDRESS", help="Measure on this Dask scheduler's workers.")
    ] = None,
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Measure a suite, judge it, store the run and print its matrix."""
    from ..api import run_suite
    from ..runner import Means, exit_code
    from ..store import Store
    from ..suite import load_suite
    from .matrix import print_run
    from .next_step import print_next_step

    result = run_suite(
        load_suite(suite, python=python),
        Store(store),
        targets=targets or (),
        workloads=workloads or (),
        items=items or (),
        pins=pins or (),
        label=label,
        shard=shard,
        means=Means(reuse, fresh, jobs, cluster),
    )
    print_run(result, stderr=as_json)
    print_next_step(result, store, stderr=as_json)
    if as_json:
        typer.echo(result.model_dump_json().encode())
    raise typer.Exit(exit_code(result, targets or ()))
