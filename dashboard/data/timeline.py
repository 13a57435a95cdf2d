"""The store at one moment: its revisions, history by history, with one row for every cell."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from decodebench.compare.sides import Sighting, side_named
from decodebench.errors import UsageError
from decodebench.schema import Cell, Run
from decodebench.store import Store, read_run
from decodebench.store.summaries import RunFile

from .histories import Group, histories_of, name_of

# Of a cell that several runs measured, the last in this order is shown: a later pass never hides a failure.
PRECEDENCE = {"skipped": 0, "error": 1, "pass": 2, "near-tie": 2, "fail": 3}

Shown = dict[tuple[str, str], tuple[Run, Cell]]


@dataclass(frozen=True)
class Selection:
    """What a page looks at: a revision, one of its runs, or whatever else a name means to the commands."""

    key: str  # a name that the commands take for these runs; it goes into URLs
    name: str  # as it is shown
    position: int  # of the revision, in the timeline
    heads: tuple[Run, ...]  # the runs without their cells, oldest first


@dataclass(frozen=True)
class History:
    """Revisions that follow from each other: the releases of a package, or a project's commits."""

    packages: str  # those that were pinned with --with; empty for commits
    positions: range

    @property
    def title(self) -> str:
        return self.packages or "this project"


class Timeline:
    def __init__(self, store: Store, files: list[RunFile], cells: pd.DataFrame) -> None:
        self.store = store
        self.problems = sorted(file.problem for file in files if file.problem)
        self._files = {file.head.id: file for file in files if file.head}
        self.heads = sorted(
            (file.head for file in self._files.values() if file.head),
            key=lambda head: (head.created.timestamp(), head.id),
        )
        self._numbers = {head.id: number for number, head in enumerate(self.heads)}
        self.mask_heads = [head for head in self.heads if head.masks]
        self.cells = self._with_runs(cells)
        measured = [
            head for head in self.heads if self._files[head.id].has_cells or not (head.masks or head.remeasurements)
        ]
        groups = histories_of(measured, self._places)
        self.revisions = _revisions([group for own in groups.values() for group in own], measured)
        self.histories = _histories(groups)
        self.selections = _selections(self.revisions)
        self._positions = {head.id: revision.position for revision in self.revisions for head in revision.heads}
        own = [head for head in measured if not head.from_git] or measured  # `gate` measures a base last
        self.newest = self.revisions[self._positions[own[-1].id]] if own else None
        self.cells = self._with_revisions(self.cells)
        self._shown = functools.lru_cache(maxsize=4)(self._read_shown)  # a page asks for its head and base repeatedly

    def _with_runs(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Adds `run`, an index into `heads`, and sorts by it."""
        numbers = {self._files[run].stamp: number for run, number in self._numbers.items()}
        run = pd.Series([numbers.get(stamp, -1) for stamp in cells["stamp"].cat.categories], dtype="int32")
        placed = cells.drop(columns="stamp").assign(run=run.to_numpy()[cells["stamp"].cat.codes])
        return placed[placed["run"] >= 0].sort_values("run", kind="stable", ignore_index=True)

    def _with_revisions(self, cells: pd.DataFrame) -> pd.DataFrame:
        """Adds `revision` and `history`, which are indexes into `revisions` and `histories`."""
        positions = pd.Series([self._positions.get(head.id, -1) for head in self.heads], dtype="int32")
        histories = pd.Series([at for at, each in enumerate(self.histories) for _ in each.positions], dtype="int32")
        revision = positions.to_numpy()[cells["run"]]
        return cells.assign(revision=revision, history=histories.to_numpy()[revision])

    def _places(self, head: Run) -> set[tuple[str, str]]:
        rows = self.cells[self.cells["run"] == self._numbers[head.id]]
        return set(zip(rows["workload"], rows["target"], strict=True))

    def find(self, name: str) -> Selection:
        """What the commands take the name to mean, or else the revision shown under it. Raises UsageError."""
        if name in self.selections:
            return self.selections[name]
        try:
            heads = tuple(side_named([head for head in self.heads if head.id in self._positions], name))
        except UsageError:
            if shown := [each for each in self.revisions if each.name == name]:
                return shown[0]
            raise
        position, ids = self._positions[heads[-1].id], _ids(heads)
        known = (each for each in self.selections.values() if each.position == position and _ids(each.heads) == ids)
        return next(known, Selection(name, name, position, heads))

    def side(self, selection: Selection) -> list[Run]:
        """The runs that `decodebench compare` reads for it. Raises Damaged and UsageError."""
        return [self.run(head.id) for head in side_named(self.heads, selection.key)]

    def run(self, run_id: str) -> Run:
        """Raises Damaged."""
        file = self._files[run_id]
        return _read(self.store.folder / "runs" / file.name, file.stamp)

    def sighting(self, number: int, place: tuple[str, str]) -> Sighting:
        """The cell at a workload and target, in the run with that index. Raises Damaged."""
        run = self.run(self.heads[number].id)
        return Sighting(run, next(cell for cell in run.cells if (cell.workload, cell.target) == place))

    def rows(self, selection: Selection) -> pd.DataFrame:
        return self.cells[self.cells["run"].isin([self._numbers[head.id] for head in selection.heads])]

    def rows_within(self, *stretches: range) -> pd.DataFrame:
        return self.cells[self.cells["revision"].isin([at for stretch in stretches for at in stretch])]

    def shown_cells(self, selection: Selection) -> Shown:
        """By workload and target, each with the run that it comes from."""
        return self._shown(selection.key)

    def _read_shown(self, selection_key: str) -> Shown:
        rows = self.rows(self.find(selection_key))
        chosen = foremost(rows, ["workload", "target"])
        found: Shown = {}
        for number, own in chosen.groupby("run"):
            run, wanted = self.run(self.heads[number].id), set(zip(own["workload"], own["target"], strict=True))
            for cell in run.cells:
                if (cell.workload, cell.target) in wanted:
                    found[cell.workload, cell.target] = run, cell
        return {key: found[key] for key in zip(rows["workload"], rows["target"], strict=True)}

    def history_at(self, position: int) -> History:
        return next(each for each in self.histories if position in each.positions)

    def base_of(self, selection: Selection) -> Selection | None:
        """The revision before it in its history that ran one of its suites, or else its commit without the pins."""
        suites, revision = {head.suite.name for head in selection.heads}, selection.heads[-1].revision
        earlier = self.revisions[self.history_at(selection.position).positions.start : selection.position]
        unpinned = [
            each
            for each in (self.revisions if revision.pins and revision.commit else ())
            if each.heads[-1].revision.commit == revision.commit and not each.heads[-1].revision.pins
        ]
        candidates = (*reversed(earlier), *unpinned)
        return next((each for each in candidates if any(head.suite.name in suites for head in each.heads)), None)

    def short_name(self, position: int) -> str:
        """Without the package that all its history shares."""
        name, packages = self.revisions[position].name, self.history_at(position).packages
        return name.removeprefix(f"{packages} ").removeprefix(f"{packages}==")


def foremost(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """One row for each value of the keys: the last by PRECEDENCE."""
    if not rows.duplicated(keys).any():
        return rows.sort_index()
    order = rows["state"].map(PRECEDENCE).astype("int8").to_numpy().argsort(kind="stable")
    return rows.iloc[order].drop_duplicates(keys, keep="last").sort_index()


@functools.lru_cache(maxsize=32)
def _read(path: Path, stamp: str) -> Run:
    return read_run(path)


def _ids(runs: Iterable[Run]) -> set[str]:
    return {run.id for run in runs}


def _histories(groups: dict[str, list[Group]]) -> list[History]:
    histories, start = [], 0
    for packages, own in groups.items():
        histories.append(History(packages, range(start, start + len(own))))
        start += len(own)
    return histories


def _revisions(groups: list[Group], runs: list[Run]) -> list[Selection]:
    by_revision: dict[str, set[str]] = {}
    for run in runs:
        by_revision.setdefault(run.revision.id, set()).add(run.id)
    names = [name_of(next((run for run in group if run.label), group[-1])) for group in groups]
    # The first to be measured keeps a name, so that a later use of its label moves no link.
    oldest_last = sorted(zip(groups, names, strict=True), key=lambda each: -each[0][0].created.timestamp())
    holders = {name: group for group, name in oldest_last}
    revisions = []
    for position, (group, name) in enumerate(zip(groups, names, strict=True)):
        revision = group[0].revision.id
        key = revision if by_revision[revision] == _ids(group) else name
        shown = name if holders[name] is group else f"{name} ({revision[:6]})"
        revisions.append(Selection(key, shown, position, tuple(group)))
    return revisions


def _selections(revisions: list[Selection]) -> dict[str, Selection]:
    """Latest first. A revision with several runs is followed by each of them."""
    selections = {}
    for revision in reversed(revisions):
        selections[revision.key] = revision
        for head in reversed(revision.heads) if len(revision.heads) > 1 else ():
            name = f"{head.label or revision.name} · run {head.id}"
            selections[head.id] = Selection(head.id, name, revision.position, (head,))
    return selections
