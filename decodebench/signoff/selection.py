"""From the names on a command line to the suite, the candidate and its base."""

import os
from contextlib import suppress
from pathlib import Path

from ..compare.sides import Place
from ..defaults import DEFAULT_FILE
from ..errors import UsageError
from ..schema import Run
from ..store import Damaged, Store
from ..store.names import runs_named
from ..suite.file import BUILT_IN, Suite, load_suite
from . import releases
from .candidate import Candidate


def head_runs(runs: list[Run], name: str | None, suite: Suite | None) -> list[Run]:
    """Without a name, the latest run: of the suite, if one is given and has any."""
    if name is not None:
        return _named(runs, name, suite)
    measuring = [run for run in runs if run.cells or not (run.masks or run.remeasurements)]
    digest = suite and suite.digest
    return ([run for run in measuring if run.revision.suite_digest == digest] or measuring)[-1:]


def _named(runs: list[Run], name: str, suite: Suite | None) -> list[Run]:
    """A tag or label that several suites share is clear enough once the suite is known."""
    try:
        return runs_named(runs, name)
    except UsageError:
        digest = suite and suite.digest
        with suppress(UsageError):
            return runs_named((run for run in runs if run.revision.suite_digest == digest), name)
        raise


def suite_of(runs: list[Run], store: Store) -> Suite:
    """The file that the runs name, as seen from here or from the store; of several, the one that was measured."""
    if not runs:
        return load_suite(to_run=False)
    info, digest = runs[-1].suite, runs[-1].revision.suite_digest
    if info.built_in:
        built_in = load_suite(BUILT_IN / f"{info.name}.toml", to_run=False)
        return built_in.model_copy(update={"built_in": True})
    beside = [store.folder.resolve() / run.suite.from_store for run in reversed(runs) if run.suite.from_store]
    paths = dict.fromkeys(Path(os.path.normpath(path.absolute())) for path in (*beside, Path(info.name)))
    found: list[Suite | UsageError] = []
    for path in (path for path in paths if path.is_file()):
        try:
            found.append(load_suite(os.path.relpath(path), to_run=False))
        except UsageError as error:
            found.append(error)
    if not found:
        raise UsageError(
            f"the run's suite, {info.name}, holds the policy but is not to be found from here; "
            f"name it with --suite, as in --suite path/to/{DEFAULT_FILE}"
        )
    chosen = next((each for each in found if isinstance(each, UsageError) or each.digest == digest), found[0])
    if isinstance(chosen, UsageError):
        raise chosen
    return chosen


def base_of(
    head: Candidate, name: str | None, runs: list[Run], suite: Suite, store: Store, required: list[Place]
) -> Candidate | None:
    """None for a first release. Raises Damaged if the store cannot tell which was the last, or has lost its runs."""
    if name is not None:
        named = _named(runs, name, suite)
        if {run.id for run in named} >= {run.id for run in head.named}:
            raise UsageError(f"--base {name} names the release itself; name an earlier one, or leave it out")
        return Candidate(named, runs, suite)
    last = releases.last_before(store, head, required)
    if last is None:
        return None
    by_id = {run.id: run for run in runs}
    if not last.runs or (set(last.runs) - by_id.keys()):
        raise Damaged(f"the store has lost runs of {last.name}, the last release signed off")
    own = sorted((by_id[run] for run in last.runs), key=lambda run: (run.id in last.named, run.created))
    return Candidate(own, own, suite)
