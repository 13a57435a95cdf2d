"""decodebench compare"""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from ..defaults import DEFAULT_STORE
from ..errors import UsageError
from . import options

if TYPE_CHECKING:
    from ..schema import Run


def compare(
    base: Annotated[str, typer.Argument(help="The runs to compare against: a label, an id, or any name of git's.")],
    head: Annotated[str | None, typer.Argument(help="The same, of the runs under test. Not with --targets.")] = None,
    pair: Annotated[
        tuple[str, str] | None, typer.Option("--targets", metavar="A B", help="Compare two targets of one run.")
    ] = None,
    targets: options.Targets = None,
    workloads: options.Workloads = None,
    again: Annotated[
        bool, typer.Option("--remeasure", help="Time both sides in pairs until latency has a verdict.")
    ] = False,
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="For remeasuring each cell. Default: 600.")
    ] = None,
    no_latency: Annotated[bool, typer.Option("--no-latency", help="Leave times out, as on a shared runner.")] = False,
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Show what is new, fixed and still failing between two revisions, and whether latency changed.

    With --targets, show what the second target saves and loses beside the first.
    """
    from .. import compare as comparing
    from ..store import Store
    from ..store.index import listing_of
    from ..support.progress import console
    from .compare_table import print_comparison
    from .terminal import plain

    if (head is None) == (pair is None):
        raise UsageError("name two runs, as in `compare BASE HEAD`, or one, as in `compare RUN --targets A B`")
    if pair and (targets or again or no_latency):
        raise UsageError("--targets cannot go with -t, --remeasure or --no-latency")
    if budget is not None and not (again and budget > 0):
        raise UsageError("--budget takes a positive number of seconds, and needs --remeasure")
    if again and no_latency:
        raise UsageError("--remeasure is for latency, so it cannot go with --no-latency")
    listing = listing_of(Store(store))
    for problem in listing.problems:
        console.print(plain(f"{problem}, so it is left out, whichever side it was of", "yellow"), soft_wrap=True)
    if not listing.heads:
        raise UsageError(
            f"the store {store} has no runs; make some with `decodebench run`, or name another with --store"
        )
    if head is None:
        assert pair
        _compare_targets(listing.whole(comparing.side_named(listing.heads, base)), pair, workloads or [], as_json)
    old, new = (listing.whole(comparing.side_named(listing.heads, name)) for name in (base, head))
    targets, workloads = targets or [], workloads or []
    if again:
        from ..compare.remeasure import DEFAULT_BUDGET_S, remeasure

        with suppress(KeyboardInterrupt):  # what was timed is stored, and still worth showing
            remeasure(old, new, Store(store), targets=targets, workloads=workloads, budget_s=budget or DEFAULT_BUDGET_S)
        later = listing_of(Store(store))
        new = later.whole(comparing.side_named(later.heads, head))
    result = comparing.compare(old, new, targets=targets, workloads=workloads)
    if no_latency:
        result = result.without_latency()
    print_comparison(result, base, head, remeasured=again, stderr=as_json)
    if as_json:
        typer.echo(result.model_dump_json().encode())
    if result.regressed:
        raise typer.Exit(1)
    unsettled = again and any(cell.latency and cell.latency.unsettled for cell in result.cells)
    raise typer.Exit(3 if result.incomplete or listing.problems or unsettled else 0)


def _compare_targets(runs: "list[Run]", names: tuple[str, str], workloads: list[str], as_json: bool) -> NoReturn:
    from ..compare.targets import compare_targets
    from .targets_table import print_targets

    result = compare_targets(runs, names, workloads)
    print_targets(result, stderr=as_json)
    if as_json:
        typer.echo(result.model_dump_json().encode())
    if result.regressed:
        raise typer.Exit(1)
    raise typer.Exit(3 if result.incomplete else 0)
