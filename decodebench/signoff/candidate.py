"""What is being released, and which stored cells are evidence about it.

A revision does not settle that alone: weights, clips and a user's own model files are often outside git.
"""

from collections import defaultdict
from functools import cached_property

from ..compare.sides import Place, Sighting
from ..schema import Cell, FileSet, Footprint, Revision, Run
from ..support import cache
from ..support.folders import is_litter, matches
from ..targets.base import BACKENDS
from .report import release_name
from .terms import Terms

Facts = dict[tuple[str, ...], str]  # what was measured ("weights", "inputs" or "files", then whose) → digest
# Editing one of these mends nothing, and so must not set a failure aside.
DOCUMENTS = ("*.md", "*.rst", "*.pdf", "README*", "LICENSE*", "CHANGELOG*")


class ReleaseCandidate:
    """The runs that were named say what it is, the latest first; every run of their revision may add evidence."""

    def __init__(self, named: list[Run], runs: list[Run], terms: Terms) -> None:
        self.named, self.terms = named, terms
        self.latest = next((run for run in reversed(named) if run.cells), named[-1])
        self.revision: Revision = self.latest.revision
        own = set(map(id, named))  # not by run id: a merge keeps both of two differing files with one id
        self.runs = [run for run in runs if run.revision.id == self.revision.id and id(run) not in own] + named
        self.items: dict[str, dict[str, str]] = {}
        self._facts: Facts = {}
        self._at: dict[Place, list[Sighting]] = defaultdict(list)
        for each in (Sighting(run, cell) for run in self.runs for cell in run.cells):
            self._at[each.place].append(each)
            self._facts |= self._facts_of(each)
            if each.item_digests:
                self.items[each.cell.workload] = each.item_digests

    @property
    def name(self) -> str:
        return release_name(self.latest)

    @property
    def key(self) -> str:
        return cache.digest(self.revision.id, sorted([*whose, digest] for whose, digest in self._facts.items()))

    @property
    def places(self) -> list[Place]:
        return list(self._at)

    def all_at(self, place: Place) -> list[Sighting]:
        return self._at.get(place, [])

    def differences(self, measured: Sighting) -> list[str]:
        """Which of "weights", "inputs" and "files" were not the candidate's."""
        facts = self._facts_of(measured).items()
        return list(dict.fromkeys(whose[0] for whose, digest in facts if self._facts[whose] != digest))

    def at(self, place: Place) -> list[Sighting]:
        """The evidence, with the most authoritative last."""
        return [each for each in self.all_at(place) if not self.differences(each)]

    def is_all_of(self, run_ids: list[str]) -> bool:
        """Whether those runs measured this candidate and nothing else."""
        runs = [run for run in self.runs if run.id in run_ids]
        return bool(runs) and not any(self.differences(Sighting(run, cell)) for run in runs for cell in run.cells)

    def is_upgraded_since(self, run_ids: list[str]) -> bool:
        """Whether a machine has run a cell again on other packages. A team's own Python is no part of a revision."""
        signed = {
            (each.place, each.run.machine.id): _packages(each.cell) for each in self.evidence if each.run.id in run_ids
        }
        latest = {(each.place, each.run.machine.id): each for each in self.evidence if each.measured}
        for where, each in latest.items():
            before, now = signed.get(where, {}), _packages(each.cell)
            if any(before[name] != now[name] for name in before.keys() & now.keys()):
                return True
        return False

    @cached_property
    def evidence(self) -> list[Sighting]:
        return [each for place in self._at for each in self.at(place)]

    @cached_property
    def remeasurements(self) -> list[Run]:
        return [run.model_copy(update={"cells": []}) for run in self.runs if run.remeasurements]

    def _facts_of(self, measured: Sighting) -> Facts:
        cell, facts = measured.cell, Facts()
        # Workloads that share a model must have shared its weights. An older suite may have paired them otherwise.
        model = cell.workload
        if self.revision.suite_digest == self.terms.digest and cell.workload in self.terms.workloads:
            model = self.terms.workloads[cell.workload].model
        if cell.model and cell.model.digest:
            facts["weights", model] = cell.model.digest
        if measured.item_digests:
            facts["inputs", cell.workload] = cache.digest(sorted(measured.item_digests.items()))
        own_code = cell.backend in BACKENDS and BACKENDS[cell.backend].own_code
        if cell.artifacts and (cell.own_artifact or own_code):
            facts["files", cell.target, model] = cache.digest(sorted(cell.artifacts.values()))
        if cell.footprint:
            facts |= self._file_facts(cell.footprint.checkpoint, cell.footprint, "weights", model)
            facts |= self._file_facts(cell.footprint.target, cell.footprint, "files", cell.target, model)
        return facts

    def _file_facts(self, recorded: FileSet, footprint: Footprint, *whose: str) -> Facts:
        """File by file, since a run of one item need not load all that a full run does."""
        files = {
            name: sha
            for name, sha in recorded.files.items()
            if not (matches(name, self.terms.policy.ignore) or matches(name.rpartition("/")[2], DOCUMENTS))
        }
        facts: Facts = {(*whose, name): sha for name, sha in files.items() if name not in footprint.unsteady}
        for folder in recorded.folders:
            inside = (name for name in files if name.startswith(f"{folder}/"))
            facts[*whose, folder] = cache.digest(sorted(name for name in inside if not is_litter(name[len(folder) :])))
        return facts


def _packages(cell: Cell) -> dict[str, str]:
    installed = cell.footprint.installed if cell.footprint else {}
    return cell.versions | {f"{site}/{name}": sha for site, own in installed.items() for name, sha in own.items()}


def runs_holding(evidence: list[Sighting]) -> list[Run]:
    """The runs, oldest first, each with only the cells given."""
    cells: dict[str, list[Cell]] = defaultdict(list)
    for each in evidence:
        cells[each.run.id].append(each.cell)
    runs = sorted({each.run.id: each.run for each in evidence}.values(), key=lambda run: (run.created, run.id))
    return [run.model_copy(update={"cells": cells[run.id]}) for run in runs]
