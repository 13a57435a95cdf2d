"""Regenerates asv's result files from the store's runs, which are the source of truth."""

import contextlib
import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from asv import config, environment, machine, results, runner, util
from asv.benchmarks import Benchmarks
from asv.repo import get_repo

from ..environments import requirements
from ..errors import CannotMeasure, UsageError
from ..schema import Machine, Revision, Run
from ..store import Store
from ..store.index import listing_of
from ..support import processes
from ..support.bundled import BENCHMARKS
from ..support.git import git
from ..support.scratch import scratch_folder
from . import releases, series, walk
from .asv_plugin import BENCHMARKS_VARIABLE, Checkout, machine_facts
from .catalog import selection_of
from .job import Settings
from .points import Point
from .series import Catalog, Tracked, Value


def rebuild_project(conf_file: Path, store: Store | None) -> tuple[Path, int]:
    """Rebuilds the results of a repository's own commits, leaving out runs with --with or uncommitted changes."""
    conf = _load(conf_file)
    settings = Settings.of(conf)
    if settings.package:
        raise UsageError(f"this is the history of a package; run `decodebench rebuild {settings.package}`")
    store = store or Store(conf_file.parent / settings.store)
    repository = conf_file.parent / conf.repo
    known = set((git(repository, "rev-list", "--all") or "").split())
    by_commit = defaultdict(list)
    for run in _runs(store, lambda revision: revision.commit in known and not (revision.pins or revision.uncommitted)):
        by_commit[run.revision.commit or ""].append(run)
    if not by_commit:
        raise UsageError(f"{store.folder} has no run of a commit of this repository")
    return _write(conf_file, by_commit)


def rebuild_package(package: str, repository: Path | None, store: Store, out: Store) -> tuple[Path, int]:
    """Rebuilds results from the runs whose only pin is a release of the package, or a commit of `repository`."""
    by_point: dict[Point, list[Run]] = defaultdict(list)
    for run in _runs(store, lambda revision: len(revision.pins) == 1 and package in requirements.parse(revision.pins)):
        if point := _point_of(run.revision.pins[0], package, repository):
            by_point[point].append(run)
    if not by_point:
        raise UsageError(f"{store.folder} has no run of a {'commit' if repository else 'release'} of {package}")
    latest = max((run for runs in by_point.values() for run in runs), key=lambda run: run.created)
    folder = walk.project_folder(out, package, repository)
    earlier = Settings.of(_load(folder / "asv.conf.json")) if (folder / "asv.conf.json").exists() else None
    choice = (earlier.targets, earlier.workloads) if earlier and earlier.suite == latest.suite.name else ([], [])
    commits = walk.lay_out(list(by_point), out, latest.suite.name, *choice)
    return _write(folder / "asv.conf.json", {commits[point]: runs for point, runs in by_point.items()})


def _runs(store: Store, is_wanted: Callable[[Revision], bool]) -> list[Run]:
    listing = listing_of(store)
    if damaged := listing.problems:
        raise CannotMeasure(f"{damaged[0]}; results without it could hide a failure, so restore or remove it")
    return listing.whole(head for head in listing.heads if listing.has_cells(head) and is_wanted(head.revision))


def _point_of(pin: str, package: str, repository: Path | None) -> Point | None:
    if repository is None:
        exact = requirements.exact_version(pin)
        return Point.release(package, releases.version(exact)) if exact else None
    key = pin.partition(requirements.SOURCE)[2]
    commit = key.isalnum() and git(repository, "rev-parse", "--verify", "--quiet", f"{key}^{{commit}}")
    return Point(package, commit, repository) if commit else None


def _load(conf_file: Path) -> Any:
    try:
        return config.Config.load(str(conf_file))
    except util.UserError as error:
        raise UsageError(f"{error} `decodebench init` writes one.") from None


def _write(conf_file: Path, by_commit: dict[str, list[Run]]) -> tuple[Path, int]:
    conf_file = conf_file.absolute()
    with contextlib.chdir(conf_file.parent):
        conf = _load(conf_file)
        settings, repo = Settings.of(conf), get_repo(conf)
        order = repo.get_revisions(set(by_commit))
        ordered = []
        for commit in sorted(by_commit, key=lambda each: order.get(each, -1)):
            ordered += by_commit[commit]
        catalog = _catalog(ordered, selection_of(settings.targets, settings.workloads))
        benchmarks = Benchmarks(conf, _discovered(catalog))
        benchmarks.save()
        python = conf.pythons[0]
        name = environment.get_env_name(Checkout.tool_name, python, {}, {})
        for commit, runs in by_commit.items():
            for own in {key: each for run in runs for key, each in _machines(run).items()}.values():
                facts, alike = machine_facts(own), [run for run in runs if own.id in _machines(run)]
                util.write_json(
                    str(Path(conf.results_dir, facts["machine"], "machine.json")),
                    dict(facts),
                    machine.Machine.api_version,
                )
                result = results.Results(
                    {**facts, "python": python}, {}, commit, repo.get_date(commit), python, name, {}
                )
                for key, values in _values(catalog, alike, own).items():
                    result.add_result(benchmarks[key], _as_result(values), alike[0].created, record_samples=True)
                result.save(conf.results_dir)
    return conf_file, len(by_commit)


def _machines(run: Run) -> dict[str, Machine]:
    return {each.id: each for each in (run.machine, *map(run.machine_of, run.cells))}


def _catalog(runs: Sequence[Run], selection: str) -> Catalog:
    """Each cell as the newest commit that measured it has it, since asv shows one version of a benchmark."""
    cells: dict[tuple[str, str], Tracked] = {}
    for run in runs:
        for cell in run.cells:
            if cell.workload_digest or (cell.workload, cell.target) not in cells:
                earlier = cells.get((cell.workload, cell.target))
                counted = cell.instructions or (earlier and earlier.counted_version)
                cells[cell.workload, cell.target] = Tracked(
                    workload=cell.workload,
                    target=cell.target,
                    version=series.version_of(cell.workload_digest, cell.settings),
                    timed_items=run.suite.timed_items,
                    transcribed=any(item.transcript is not None for item in cell.items)
                    or bool(earlier and earlier.transcribed),
                    counted_version=series.version_of(cell.inputs_digest, cell.settings) if counted else None,
                )
    return Catalog(cells=list(cells.values()), selection=selection)


def _values(catalog: Catalog, runs: Sequence[Run], own: Machine) -> dict[str, list[Value]]:
    found = series.values(catalog, runs, own)
    measured = {(cell.workload, cell.target) for run in runs for cell in run.cells}
    listed: set[tuple[str, str]] = set()
    for run in runs:
        listed.update(product(run.suite.workloads, run.suite.targets))
    if (listed & {(cell.workload, cell.target) for cell in catalog.cells}) - measured:
        found[series.FAILING_CELLS] = [series.SKIPPED]  # some cells did not run, so the count would be too low
    return found


def _discovered(catalog: Catalog) -> Any:
    """asv's own description of the benchmarks."""
    with scratch_folder() as scratch:
        listing, found = scratch / "listing.json", scratch / "found.json"
        listing.write_text(json.dumps(series.benchmarks(catalog)))
        command = [sys.executable, runner.BENCHMARK_RUN_SCRIPT, "discover", BENCHMARKS, found]
        done = processes.run(command, env={**os.environ, BENCHMARKS_VARIABLE: str(listing)})
        if done.returncode:
            raise CannotMeasure(f"asv could not list the benchmarks: {processes.last_words(done.stderr)}")
        return json.loads(found.read_text())


def _as_result(values: list[Value]) -> Any:
    details = [value if isinstance(value, dict) else {} for value in values]
    return runner.BenchmarkResult(
        # To asv None is a failure, and True says that there are samples.
        result=[("samples" in value or None) if isinstance(value, dict) else value for value in values],
        samples=[each.get("samples") for each in details],
        number=[each.get("number") for each in details],
        errcode=0,
        stderr="",
        profile=None,
    )
