"""Groups a store's runs into revisions, and those into ordered histories."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from decodebench.schema import Run
from decodebench.store.names import state_of

Group = list[Run]  # the runs of one revision, oldest first
Places = Callable[[Run], set[tuple[str, str]]]  # the workload and target of each of a run's cells


def histories_of(runs: list[Run], places: Places) -> dict[str, list[Group]]:
    """By the packages that `--with` pinned, since one package's releases say nothing of another's.

    `runs` are oldest first. The history that was measured last comes last.
    """
    histories: dict[str, list[Group]] = defaultdict(list)
    for group in _groups(runs, places):
        packages = (re.split(r"[^\w.-]", pin)[0] for pin in group[0].revision.pins)
        histories[", ".join(sorted(packages))].append(group)
    by_age = sorted(histories, key=lambda name: max(group[-1].created for group in histories[name]))
    return {name: _sorted(_sorted(histories[name], _commit_order), _version) for name in by_age}


def name_of(run: Run) -> str:
    revision = run.revision
    source = (revision.commit or "")[:8]
    if source and revision.uncommitted:
        source += "+changes"
    elif revision.tags and not revision.uncommitted:
        source = revision.tags[0]
    described = " ".join(filter(None, [source, *revision.pins]))
    return run.label or described or f"{Path(run.suite.name).name} {run.created:%Y-%m-%d %H:%M}"


def _groups(runs: list[Run], places: Places) -> list[Group]:
    """Each group is exactly what the commands take one name to mean: a label, or else a revision's id."""
    by_label = _by(runs, lambda run: run.label)
    labels = {label for label, own in by_label.items() if label and _is_one_side(own, places)}
    while True:  # a revision's id covers all its runs, so their labels cannot make groups of their own
        by_id = {run.revision.id for run in runs if run.label not in labels}
        if not (covered := labels & {run.label for run in runs if run.revision.id in by_id}):
            break
        labels -= covered
    return list(_by(runs, lambda run: run.label if run.label in labels else (run.revision.id,)).values())


def _is_one_side(runs: list[Run], places: Places) -> bool:
    """Whether `compare` would take them together: one state of the code, and no cell in two of its suites."""
    revisions = _by(runs, lambda run: run.revision.id).values()
    if len(revisions) == 1:
        return True
    cells = [place for own in revisions for place in set().union(*map(places, own))]
    return len(set(map(state_of, runs))) == 1 and len(cells) == len(set(cells))


def _by(runs: list[Run], key: Callable[[Run], Any]) -> Mapping[Any, Group]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def _sorted(groups: list[Group], key: Callable[[Run], Any]) -> list[Group]:
    """asv, `bisect` and `gate` all measure out of order. Groups that have no key stay where they are."""
    places = [at for at, group in enumerate(groups) if key(group[0]) is not None]
    ordered = sorted((groups[at] for at in places), key=lambda group: key(group[0]))
    moved = dict(zip(places, ordered, strict=True))
    return [moved.get(at, group) for at, group in enumerate(groups)]


def _commit_order(run: Run) -> tuple[int, int, bool] | None:
    order = run.revision.commit_order
    return (*order, run.revision.is_dirty) if order else None


def _version(run: Run) -> Version | None:
    if len(pins := run.revision.pins) == 1:
        with suppress(InvalidVersion):
            return Version(pins[0].partition("==")[2])
    return None
