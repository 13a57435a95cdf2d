"""decodebench history, decodebench bisect and decodebench rebuild"""

import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..defaults import DEFAULT_STORE
from ..errors import CannotMeasure, UsageError
from . import options

if TYPE_CHECKING:
    from ..history.points import Point

Package = Annotated[str, typer.Argument(help="Such as transformers, torch, onnxruntime or ai-edge-litert.")]
Repository = Annotated[
    Path | None, typer.Option("--repo", metavar="PATH", help="The package's git checkout: commits, not releases.")
]
SuiteOption = Annotated[
    str | None, typer.Option("--suite", help="A suite file or a built-in name. Default: decodebench.toml, else quick.")
]


def history(
    package: Package,
    revisions: Annotated[
        list[str], typer.Argument(help="Versions or ranges such as 4.44..4.46; with --repo, commits or ranges A..B.")
    ],
    repo: Repository = None,
    suite: SuiteOption = None,
    targets: options.Targets = None,
    workloads: options.Workloads = None,
    again: Annotated[bool, typer.Option("--again", help="Measure even what an earlier history measured.")] = False,
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Measure a suite through asv at each of a package's releases or commits."""
    from ..history import points, releases, walk
    from ..runner import exit_code
    from ..store import Store
    from ..suite import load_suite
    from .history_table import print_history

    package, loaded = points.package_name(package), load_suite(suite)
    using = points.targets_using(loaded, package, targets or (), workloads or ())
    if repo:
        repository = points.repository_at(repo)
        chosen = [points.Point(package, commit, repository) for commit in points.commits_named(repository, revisions)]
    else:
        chosen = [points.Point.release(package, each) for each in releases.chosen(package, revisions)]
    runs = walk.walk(chosen, loaded, Store(store), using, workloads or (), resume=not again)
    conf = walk.project_folder(Store(store), package, chosen[0].repository) / "asv.conf.json"
    print_history(list(runs.values()), _publish_hint(conf), stderr=as_json)
    if as_json:
        listed = [{"name": point.name, **run.model_dump(mode="json")} for point, run in runs.items()]
        typer.echo(json.dumps({"format": 1, "package": package, "revisions": listed}))
    codes = {exit_code(run, targets or ()) for run in runs.values()}
    raise typer.Exit(1 if 1 in codes else max(codes))


def bisect(
    package: Package,
    good: Annotated[str, typer.Argument(help="A release or commit without the fault.")],
    bad: Annotated[str, typer.Argument(help="A later one with it.")],
    repo: Repository = None,
    suite: SuiteOption = None,
    targets: options.Targets = None,
    workloads: options.Workloads = None,
    kind: Annotated[str | None, typer.Option(help="Follow only this kind of finding.")] = None,
    slowdown: Annotated[
        bool, typer.Option("--slowdown", help="Follow latency: time each step in turn with the good end.")
    ] = False,
    instructions: Annotated[
        bool, typer.Option("--instructions", help="Follow only the instructions counted on an emulated ARM core.")
    ] = False,
    mended: Annotated[
        bool, typer.Option("--mended", help="The earlier end has the fault: find where it was mended.")
    ] = False,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="For timing one cell at one step.")] = 600,
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Find the first release or commit with a new finding, more instructions, or a slowdown."""
    from ..history import points
    from ..history.bisection import Bisector
    from ..history.series import KINDS
    from ..store import Store
    from ..suite import load_suite
    from ..support.validation import suggest
    from .history_table import print_bisection

    if kind and slowdown:
        raise UsageError("give --kind or --slowdown, not both")
    if instructions and (kind or slowdown):
        raise UsageError("--instructions follows nothing else, so it cannot go with --kind or --slowdown")
    if kind and kind not in KINDS:
        raise UsageError(f"--kind: {suggest(kind, KINDS)}")
    if not budget > 0:
        raise UsageError("--budget takes a positive number of seconds")
    package, loaded = points.package_name(package), load_suite(suite)
    using = points.targets_using(loaded, package, targets or (), workloads or ())
    if instructions:
        using = points.targets_counted(loaded, using, named=bool(targets))
    line = _line(package, good, bad, repo)[:: -1 if mended else 1]
    bisector = Bisector(line, loaded, Store(store), kind, budget if slowdown else None, instructions)
    try:
        result = bisector.run(using, workloads or ()).model_copy(update={"mended": mended})
    except KeyboardInterrupt:
        raise CannotMeasure("interrupted; the runs so far are in the store") from None
    print_bisection(result, slowdown, instructions, stderr=as_json)
    if as_json:
        typer.echo(result.model_dump_json().encode())
    raise typer.Exit(1 if result.symptoms else 0)


def _line(package: str, good: str, bad: str, repo: Path | None) -> list["Point"]:
    from ..history import points, releases

    if repo:
        repository = points.repository_at(repo)
        line = [points.Point(package, commit, repository) for commit in points.commits_between(repository, good, bad)]
    else:
        first, last = releases.version(good), releases.version(bad)
        line = []
        if first < last:
            between = [each for each in releases.published(package) if first < each < last]
            line = [points.Point.release(package, each) for each in (first, *between, last)]
    if len(line) < 2:
        raise UsageError(f"{good} does not come before {bad}; give the earlier end first, with --mended if it is bad")
    return line


def rebuild(
    package: Annotated[
        str | None, typer.Argument(help="Whose history to rebuild. Default: the commits of the asv project here.")
    ] = None,
    repo: Repository = None,
    store: Annotated[Path | None, typer.Option("--store", metavar="DIR", help="The folder of stored runs.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Put a package's history under this store, not the one read.")
    ] = None,
) -> None:
    """Write asv's result files again from the stored runs, as after a merge."""
    from ..history import points
    from ..history.result_files import rebuild_package, rebuild_project
    from ..store import Store

    if package:
        source, repository = Store(store or DEFAULT_STORE), repo and points.repository_at(repo)
        conf, count = rebuild_package(points.package_name(package), repository, source, Store(out or source.folder))
    elif repo or out:
        raise UsageError("--repo and --out are for a package's history; name the package")
    else:
        conf, count = rebuild_project(Path("asv.conf.json"), Store(store) if store else None)
    typer.echo(f"Wrote asv's results for {count} revisions. {_publish_hint(conf)}")


def _publish_hint(conf: Path) -> str:
    return f"For asv's charts: {shlex.join(['asv', 'publish', '--config', os.path.relpath(conf)])}"
