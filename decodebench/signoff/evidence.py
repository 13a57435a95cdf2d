"""Which stored cells are evidence about a release.

A revision does not settle that alone: weights, clips, engines and a team's packages are often outside git.
"""

from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePath

from ..compare.sides import Place, Sighting
from ..schema import Run
from ..support import cache
from .report import Release, RunSummary, release_name
from .terms import Terms

Parts = dict[tuple[str, ...], str]  # a thing that a cell ran on → its digest or version


class Evidence:
    """The cells of one revision's runs. Where runs used different files or packages, the later in the list wins."""

    def __init__(self, runs: list[Run], terms: Terms) -> None:
        self.runs, self.latest, self.revision, self._terms = runs, runs[-1], runs[-1].revision, terms
        self.items: dict[str, dict[str, str]] = {}  # by workload and id, as digests
        self._parts: Parts = {}
        seen = [(each, self._parts_of(each)) for each in (Sighting(run, cell) for run in runs for cell in run.cells)]
        for each, parts in seen:
            self._parts |= parts
            if each.item_digests:
                self.items[each.cell.workload] = each.item_digests
        self._at: dict[Place, list[Sighting]] = defaultdict(list)
        self.set_aside: list[Sighting] = []
        for each, parts in seen:
            (self._at[each.place] if parts.items() <= self._parts.items() else self.set_aside).append(each)

    @property
    def places(self) -> list[Place]:
        return list(self._at)

    def on_any_items(self, place: Place) -> list[Sighting]:
        """The cells that ran on the release's weights, files and packages."""
        return self._at.get(place, [])

    def at(self, place: Place) -> list[Sighting]:
        """The cells that ran on the release's weights, files and packages, and on its items too."""
        return [each for each in self.on_any_items(place) if each.item_digests == self.items.get(place[0], {})]

    def release(self, name: str | None = None, commit: str | None = None, named: Collection[str] = ()) -> Release:
        used = {each.run.id for place in self.places for each in self.at(place)} | {self.latest.id}
        fields = {"id", "label", "created", "shard", "interrupted"}
        runs = [
            RunSummary(
                **run.model_dump(include=fields),
                named=run.id in named or not named,
                machine=run.machine.id,
                cells=len(run.cells),
            )
            for run in self.runs
            if run.id in used
        ]
        # The key ignores machines, so that the same release measured on another machine is not a new one.
        parts = sorted({(*whose[:2], digest) for whose, digest in self._parts.items()})
        return Release(
            name=name or release_name(self.latest),
            key=cache.digest(self.revision.id, parts, self.items),
            commit=commit or self.revision.commit,
            revision=self.revision,
            runs=runs,
        )

    def _parts_of(self, measured: Sighting) -> Parts:
        cell, footprint = measured.cell, measured.cell.footprint
        parts: Parts = {("weights", cell.model.name): cell.model.digest} if cell.model and cell.model.digest else {}
        packages = dict(cell.versions)
        if cell.own_artifact or cell.own_code:
            parts |= {("artifact", name, *measured.place): digest for name, digest in cell.artifacts.items()}
        if footprint:
            unfound = footprint.absent_modules.items()
            modules = [str(PurePath(folder, f"{name}.py")) for folder, names in unfound for name in names.split()]
            files = dict.fromkeys([*footprint.absent, *modules], "absent") | footprint.target.files
            files |= {} if footprint.fetched else footprint.checkpoint.files
            parts |= {("file", name): digest for name, digest in files.items() if not self._terms.ignores(name)}
            packages |= {name: digest for own in footprint.installed.values() for name, digest in own.items()}
        # Machines may well differ in their packages, and a pass on one must not set a failure on another aside.
        return parts | {("package", name, cell.target, measured.machine.id): each for name, each in packages.items()}
