"""Measures one case on one target, and gathers the cell's evidence."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure, Refused, Unavailable, UnfitPins, Unsupported
from ..families.inputs import Inputs
from ..plan import Target
from ..schema import Cell, CellEvidence, CellFacts, Stop
from ..schema.cells import SkippedFor
from ..store.memory import MemoryStore
from ..targets.base import Launch
from ..targets.launcher import Launcher
from .bench import Bench
from .by_text import TextExaminer
from .decoding import Decoding, Examining
from .describing import case_facts, conditions_of, identity_of, item_facts
from .drawing import draw_budget
from .examiner import Examiner
from .instructions import instructions_of, uncounted_notes
from .keeping import Keeper
from .provenance import this_machine
from .retiming import latency_after
from .siblings import MOST_SIBLINGS
from .sizes import model_bytes
from .trials import unexplained_items, variants_of
from .twin import Yardstick


class Measurement:
    """Measures one cell. `launches` is passed on to the Launcher."""

    def __init__(self, bench: Bench, inputs: Inputs, target: Target, launches: dict[str, Launch] | None = None) -> None:
        self._launcher = Launcher(target, inputs, bench.close, launches)
        self._bench, self._inputs, self._target = bench, self._launcher.inputs, target
        self._keeper = Keeper(bench.store, self._inputs, bench.reference, bench.plan.suite_file.parent)
        precision, conditions = self._launcher.backend.keys.computes_in, conditions_of(self._inputs)
        self._yardstick = Yardstick(bench.reference, conditions, precision, target.tolerances, bench.thorough)
        self._examiner = self._new_examiner()
        budget = draw_budget(self._inputs, bench.plan.sampled_tokens)
        self._decoding = Decoding(bench, self._launcher, self._keeper, self._examiner, self._yardstick, budget)

    def _new_examiner(self) -> Examining:
        kind = TextExaminer if self._inputs.case.by_text else Examiner
        return kind(self._bench, self._keeper, self._yardstick)

    def run(self) -> CellEvidence:
        self._bench.reference.begin_cell(self._bench.turns.give_way)
        try:
            self._measure()
        except Unsupported as error:
            reason = self._keeper.shareable(str(error))
            return self._evidence(Stop(status="skipped", reason=reason, skipped_for=self._cause_of(error)))
        except CannotMeasure as error:
            return self._evidence(Stop(status="error", reason=self._keeper.shareable(str(error))))
        evidence = self._evidence(None)
        if not (self._bench.thorough and self._examiner.doubtful):
            return evidence
        return evidence.model_copy(update={"trials": self._trials()})

    def _trials(self) -> dict[str, bool]:
        """By name, whether each variant of the target is right on the items that failed for no known cause."""
        variants = variants_of(self._target)
        inputs = unexplained_items(self._judged(), self._inputs) if variants else None
        if inputs is None:
            return {}
        found = {name: self._is_right(inputs, each) for name, each in variants.items()}
        if any(found.values()) and self._is_right(inputs, self._target) is not False:
            return {}  # the fault does not show on those items alone
        return {name: is_right for name, is_right in found.items() if is_right is not None}

    def _is_right(self, inputs: Inputs, target: Target) -> bool | None:
        """Whether this variant of the target passes on `inputs`. None if it could not be measured."""
        plan = replace(self._bench.plan, timing=replace(self._bench.plan.timing, samples=0, processes=1))
        bench = replace(self._bench, plan=plan, store=MemoryStore(), thorough=False)
        status = bench.judge.cell(Measurement(bench, inputs, target).run(), bench.store.trace).status
        return {"pass": True, "fail": False}.get(status)

    def _judged(self) -> Cell:
        """The cell, judged on what has been measured so far."""
        return self._bench.judge.cell(self._evidence(None), self._bench.store.trace)

    def _decode_more_while_in_doubt(self) -> None:
        for number in range(1, MOST_SIBLINGS + 1):
            if not self._leans_to_a_fault():
                return
            self._decoding.decode_more(number)

    def _leans_to_a_fault(self) -> bool:
        if not (self._examiner.doubtful and self._bench.reference.twin):
            return False
        cell = self._judged()
        return cell.status == "pass" and bool(cell.twin) and not {"rivals", "regret"}.isdisjoint(cell.unobserved)

    def _measure(self) -> None:
        decoding = self._decoding
        fields, timed = decoding.facts.fields, decoding.timed
        with tempfile.TemporaryDirectory(dir=self._inputs.scratch) as own_features:
            decoding.decode_all(Path(own_features))
            if self._bench.thorough:
                decoding.look_for_leaks()
                self._decode_more_while_in_doubt()
            fields["latency"] = latency_after(decoding, self._bench, self._examiner)
        fields["model_bytes"] = model_bytes(self._launcher.launches)
        fields["instructions"] = instructions_of(timed.probings, timed.items, timed.tokens)
        decoding.notes += uncounted_notes(timed.probings)

    def _evidence(self, stop: Stop | None) -> CellEvidence:
        plan, case, decoding, keeper = self._bench.plan, self._inputs.case, self._decoding, self._keeper
        decoded, notes = set(keeper.items), decoding.notes + self._examiner.notes + self._yardstick.notes
        if decoding.facts.shares_the_references_code:
            notes.append("the reference ran the same transformers, so a fault of its models would be in both")
        facts: dict[str, Any] = case_facts(case) | decoding.facts.fields | {"in_force": decoding.in_force}
        return CellEvidence(
            facts=CellFacts(
                **identity_of(case.name, self._target), **facts, machine=this_machine(), context=keeper.reach
            ),
            conditions=self._yardstick.conditions,
            suite=plan.suite.name,
            pins=list(plan.pins.values()),
            python=plan.suite.python,
            items=[item_facts(self._inputs, each, plan.suite_file.parent) for each in case.items if each.id in decoded],
            segments=keeper.segments,
            notes=[*map(keeper.shareable, notes), *self._bench.reference.notes],
            stop=stop,
        )

    def _cause_of(self, error: Unsupported) -> SkippedFor:
        if isinstance(error, UnfitPins):
            written = self._target.pins.keys() - self._bench.plan.pins.keys()
            return "target" if written.intersection(error.packages) else "set-up"
        return "target" if isinstance(error, Refused) else "set-up" if isinstance(error, Unavailable) else "workload"
