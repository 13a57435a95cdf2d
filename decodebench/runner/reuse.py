"""Finds earlier cells that can be reused instead of being measured again."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cache as remember
from os.path import relpath
from typing import Any

from pydantic_core import to_json

from .. import environments
from ..errors import CannotMeasure, Unsupported
from ..measure.footprints import Footprints
from ..measure.identity import cell_identity, plan_digest
from ..measure.reference_workers import may_use_the_gpu
from ..plan import Plan
from ..schema import Cell, CellFacts, Footprint, Run
from ..store import Store
from ..store.cell_rows import planned_part
from ..store.index import listing_of
from ..store.listing import Listing
from ..support import cache
from .measuring import Place
from .surroundings import own_code_digest, shell_digest


class CellKeys:
    """The identities and reuse keys of a run's cells.

    A reuse key has two parts: what is known from the plan, and what is known only once the cell has run.
    """

    def __init__(self, plan: Plan, footprints: Footprints, revision: str) -> None:
        self._plan, self._footprints = plan, footprints
        self._of_case, self._of_run = remember(self._case_digest), remember(self._run_digest)
        self._of_target = remember(lambda name: plan_digest(plan.targets[name]))
        self._to_resume = [revision, shell_digest()]  # the team's code may depend on anything

    def identity(self, facts: CellFacts, footprint: Footprint) -> str | None:
        plan = self._of_target(facts.target)
        if plan is None or footprint.unsteady:
            return None
        return cell_identity(plan, facts.versions, footprint, self._footprints.inputs)

    def planned(self, place: Place) -> str | None:
        """The part of a cell's reuse key that is known from the plan, or None if the cell is never reused."""
        workload, target = place[0], self._plan.targets[place[1]]
        if workload in self._plan.unavailable or not (self._of_target(target.name) and self._of_run()):
            return None
        of_target = target.name, target.written, target.tolerances, self._of_target(target.name)
        return _digest(self._of_run(), self._of_case(workload), of_target)

    def whole(self, facts: CellFacts, identity: str | None, surroundings: str) -> str | None:
        planned = self.planned((facts.workload, facts.target))
        if not (planned and identity):
            return None
        return f"{planned}-{cache.digest(identity, surroundings, facts.own_code and self._to_resume)}"

    def _run_digest(self) -> str | None:
        plan, reference = self._plan, self._plan.reference
        with suppress(CannotMeasure, Unsupported):
            key = environments.reference_key(reference, may_use_the_gpu(reference))
            return _digest(own_code_digest(), key, reference, plan.timing, plan.sampled_tokens)
        return None

    def _case_digest(self, name: str) -> str:
        """A digest of a workload's case without absolute paths, since the checkout may have moved."""
        case, top = self._plan.cases[name], self._plan.suite_file.parent
        items = [
            asdict(item) | {"where": None, "audio": item.audio and relpath(item.audio, top)} for item in case.items
        ]
        return _digest(vars(case) | {"folder": None, "items": items})


def _digest(*parts: Any) -> str:
    return cache.digest(to_json(parts).decode())


def reusable(
    plan: Plan, store: Store, keys: CellKeys, footprints: Footprints, surroundings: Collection[str]
) -> Iterator[tuple[Run, Cell]]:
    """The latest reusable match of each planned cell, with its run and an updated footprint."""
    wanted = {planned: place for place in plan.cells if (planned := keys.planned(place))}
    listing = listing_of(store)
    for run, cell in _latest_first(listing, wanted):
        if planned_part(cell) not in wanted or not (cell.footprint and cell.evidence):
            continue
        if cell.own_code and not _awaits_resuming(listing, run, cell):
            continue
        footprint = footprints.again(plan.cases[cell.workload], plan.targets[cell.target], cell.footprint)
        identity = keys.identity(cell, footprint) if footprint else None
        if cell.reuse_key not in {keys.whole(cell, identity, each) for each in surroundings}:
            continue
        del wanted[planned_part(cell)]
        if _is_settled(cell):
            yield run, cell.model_copy(update={"footprint": footprint})


def _awaits_resuming(listing: Listing, run: Run, cell: Cell) -> bool:
    """Whether the run was interrupted, and is the last of its revision that contains this cell."""
    holding = [head for head in listing.with_cell(cell.workload, cell.target) if head.revision.id == run.revision.id]
    return run.interrupted and holding[-1:] == [run]


def _is_settled(cell: Cell) -> bool:
    """Whether the result is worth reusing. An error, a timeout or a cell cut short may be a one-off."""
    return cell.status != "error" and not cell.cut_short and all(each.kind != "timeout" for each in cell.findings)


def _latest_first(listing: Listing, wanted: Collection[str]) -> Iterator[tuple[Run, Cell]]:
    """The cells of the runs that contain a `wanted` one, latest run first. The caller shrinks `wanted` meanwhile."""
    for head in reversed(listing.heads):
        if not wanted:
            return
        if any(planned in wanted for (planned,) in listing.rows(head, "planned")):
            with suppress(CannotMeasure):  # it has just been deleted
                yield from ((head, cell) for cell in listing.read(head).cells)
