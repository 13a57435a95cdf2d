"""The run so far. It is stored after every cell, and counts as interrupted until it is closed."""

import os
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from ..errors import CannotMeasure, UsageError
from ..judge.cell import judge_cell
from ..measure import provenance
from ..measure.describing import identity_of
from ..measure.footprints import Footprints
from ..measure.sizes import data_bytes
from ..plan import Plan
from ..schema import Cell, Run, Source
from ..store import Damaged, Store
from ..support import progress
from ..support.processes import raise_if_stopped
from ..targets.base import backend_of
from .measuring import Measured, Place, Unmeasured, unmeasured
from .reuse import CellKeys, reusable

BLIND = "it has no identity, since the files that compiled code and child processes opened could not all be seen"


def judge_stored(store: Store, evidence: str) -> Cell:
    """Judges a cell from its stored evidence, with no worker or model. Raises Damaged."""
    return judge_cell(store.evidence(evidence), store.trace).model_copy(update={"evidence": evidence})


class Recording:
    def __init__(self, plan: Plan, store: Store, label: str | None, sources: Sequence[Source] = ()) -> None:
        self._plan, self._store = plan, store
        revision = provenance.revision_at(plan.project, plan.suite_digest, plan.pins)
        from_store = None if plan.suite.built_in else os.path.relpath(plan.suite_file, store.folder.resolve())
        suite = plan.suite.model_copy(update={"from_store": from_store})
        self._run = provenance.new_run(
            suite, revision, label, shard=plan.shard, sources=sources, from_git=plan.from_git
        )
        self._footprints = Footprints(plan, revision, store.folder)
        self._keys = CellKeys(plan, self._footprints, revision.id)
        self._cells: dict[Place, Cell] = {}
        self._saved = 0
        self._lock = threading.Lock()

    @property
    def left(self) -> list[Place]:
        return [place for place in self._plan.cells if place not in self._cells]

    def reuse(self, surroundings: Collection[str]) -> int:
        """Adds the earlier cells that can be reused, and returns their number."""
        for run, cell in reusable(self._plan, self._store, self._keys, self._footprints, surroundings):
            with suppress(Damaged):
                self._cells[cell.workload, cell.target] = self._taken_over(cell, run)
        return len(self._cells)

    def add(self, place: Place, result: Measured | Unmeasured) -> None:
        """Judges a result and saves the run. Thread-safe. Raises CannotMeasure if the store cannot be written."""
        with self._lock:
            raise_if_stopped()
            cell = self._cell(place, result)
            raise_if_stopped()
            self._cells[place] = cell
            self._save(interrupted=True)
            if not progress.console.is_terminal:
                count = f"[{len(self._cells)}/{len(self._plan.cells)}]"
                progress.notice(f"{count} {cell.workload} on {cell.target}: {cell.status}")

    def give_up(self, reason: str) -> None:
        for place in self.left:
            self._cells[place] = self._cell(place, Unmeasured(reason))

    def close(self) -> Run:
        with self._lock:
            return self._save(interrupted=bool(self.left))

    def _taken_over(self, cell: Cell, run: Run) -> Cell:
        """An earlier run's cell, adapted for reuse in this one. Raises Damaged."""
        plan, earlier = self._plan, self._store.evidence(cell.evidence or "")
        traces = {name for segment in earlier.segments for names in segment.decodes.values() for name in names}
        if not all(map(self._store.has_trace, traces)):
            raise Damaged(f"a trace of run {run.id} is missing or damaged")
        facts = {"footprint": cell.footprint, "reused_from": cell.reused_from or run.id}
        evidence = earlier.model_copy(update={"facts": earlier.facts.model_copy(update=facts)})
        command = {"suite": plan.suite.name, "pins": list(plan.pins.values()), "python": plan.suite.python}
        name = self._store.add_evidence(evidence.model_copy(update=command))
        # The judge is the same, and would change only the command that reproduces a finding.
        if cell.findings and earlier.model_dump(include=set(command)) != command:
            return judge_stored(self._store, name)
        return cell.model_copy(update={**facts, "evidence": name})

    def _cell(self, place: Place, result: Measured | Unmeasured) -> Cell:
        workload, target = place
        if isinstance(result, Measured):
            try:
                return self._judged(place, result)
            except UsageError:
                raise
            except Exception as error:
                result = unmeasured(error)
        return Cell(**identity_of(workload, self._plan.targets[target]), status="error", reason=result.reason)

    def _judged(self, place: Place, measured: Measured) -> Cell:
        case, target = self._plan.cases[place[0]], self._plan.targets[place[1]]
        backend, touched, facts = backend_of(target), measured.touched, measured.evidence.facts
        footprint = self._footprints.of(case, target, touched, () if backend.own_code else facts.artifacts.values())
        facts = facts.model_copy(update={"footprint": footprint, "own_code": backend.is_the_teams})
        identity = None if touched.blind else self._keys.identity(facts, footprint)
        more: dict[str, Any] = {"identity": identity}
        more["reuse_key"] = self._keys.whole(facts, identity, measured.surroundings)
        if backend.own_code:
            more["model_bytes"] = data_bytes(footprint, self._footprints.tree, case.folder, target.keys["artifact"])
        notes = [*measured.evidence.notes, *([f"{BLIND}: {touched.blind}"] if touched.blind else [])]
        evidence = measured.evidence.model_copy(update={"facts": facts.model_copy(update=more), "notes": notes})
        return judge_stored(self._store, self._store.add_evidence(evidence))

    def _save(self, interrupted: bool) -> Run:
        cells = [self._cells[place] for place in self._plan.cells if place in self._cells]
        run = self._run.model_copy(update={"cells": cells, "interrupted": interrupted, "created": datetime.now(UTC)})
        try:
            self._store.add(run)
        except CannotMeasure as error:
            if not self._saved:
                raise
            raise CannotMeasure(
                f"{error}. Run {run.id} keeps {self._saved} of {len(self._plan.cells)} cells; --reuse resumes it"
            ) from error
        self._saved = len(cells)
        return run
