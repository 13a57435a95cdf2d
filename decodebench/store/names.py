"""From a label, an id or a name of git's to the runs that it means, for the commands, the API and the dashboard.

A name means runs of one state of the code. They may be of several suites, and each suite makes a revision of its own.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from ..errors import UsageError
from ..schema import Run

SHORTEST_PREFIX = 4
MOST_SUGGESTED = 10


@dataclass(frozen=True)
class CodeState:
    """A revision without its suite."""

    commit: str | None
    uncommitted: str | None
    pins: tuple[str, ...]


@dataclass(frozen=True)
class Named:
    """What a name means. The runs keep the order in which they were given."""

    runs: list[Run]  # those that the name fits
    remeasurements: list[Run]  # other runs with paired times for their revisions


def runs_named(runs: Iterable[Run], name: str, commit: str | None = None) -> Named:
    """Raises UsageError unless the name fits runs of one state of the code. `commit` is what git makes of it."""
    runs = list(runs)
    found = runs_fitting(runs, name, commit)
    if not found and commit:
        raise UsageError(f"no run was made at {name} (commit {commit[:10]}); `decodebench gate {name}` measures it")
    if not found:
        raise UsageError(f"no run has the label, id, commit or tag {name!r}")
    if len(set(map(state_of, found))) > 1:
        raise ambiguous(name, found)
    return Named(found, remeasurements_of(found, runs))


def runs_fitting(runs: list[Run], name: str, commit: str | None = None) -> list[Run]:
    """A label or an id comes first, then the commit that git gives, then the tags and commits that runs recorded."""
    if found := [run for run in runs if name in (run.label, run.id, run.revision.id)]:
        return found
    if commit:
        found = [run for run in runs if run.revision.commit == commit]
        return [run for run in found if state_of(run) == CodeState(commit, None, ())] or found
    found = [run for run in runs if name in run.revision.tags]
    if not found and len(name) >= SHORTEST_PREFIX:
        found = [run for run in runs if run.id.startswith(name) or (run.revision.commit or "").startswith(name)]
    return found


def remeasurements_of(chosen: Iterable[Run], runs: Iterable[Run]) -> list[Run]:
    """The other runs that hold paired times for a revision of `chosen`."""
    revisions = {run.id: run.revision.id for run in chosen}
    remeasuring = (run for run in runs if run.remeasurements and run.id not in revisions)
    return [run for run in remeasuring if run.revision.id in revisions.values()]


def ambiguous(name: str, runs: list[Run]) -> UsageError:
    ids = ", ".join(run.id for run in runs[-MOST_SUGGESTED:])
    return UsageError(f"{name!r} fits several revisions; name one run: {ids}")


def state_of(run: Run) -> CodeState:
    return CodeState(run.revision.commit, run.revision.uncommitted, tuple(run.revision.pins))
