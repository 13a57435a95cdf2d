"""The candidate against its base, through `compare`."""

from collections.abc import Collection
from dataclasses import replace

from ..compare import CellComparison, Difference, Quality, compare
from ..compare.sides import Place, Sighting
from ..schema import Finding
from ..support.text import listed
from .candidate import Candidate, runs_holding
from .faults import faults_in
from .report import Fault, describe


class Baseline:
    def __init__(self, base: Candidate, head: Candidate, required: Collection[Place]) -> None:
        self.candidate, self._head = base, head
        # Two names for runs of one revision share its evidence, and a run is not compared with itself.
        rivals = {run.id for run in head.named} if base.revision.id == head.revision.id else set()
        own = {run.id for run in base.named} if rivals else set()
        self._old = {place: [e for e in base.at(place) if e.run.id not in rivals - own] for place in required}
        self._new = {place: [e for e in head.at(place) if e.run.id not in own - rivals] for place in required}
        self.cells: dict[Place, CellComparison] = self._compare(
            [each for evidence in self._old.values() for each in evidence],
            [each for evidence in self._new.values() for each in evidence],
        )

    @property
    def differences(self) -> list[Difference]:
        """A cell that only one side measured has none."""
        return list(dict.fromkeys(each for cell in self.cells.values() for each in cell.differences))

    def remarks(self) -> list[str]:
        """What changed is the first place to look for a cause."""
        versions = [
            f"{d.name} {d.base or 'none'} → {d.head or 'none'}" for d in self.differences if d.aspect == "version"
        ]
        others = [each.aspect for each in self.differences if each.aspect in ("weights", "reference", "inputs")]
        lines = [f"Changed since the base: {listed(others + versions, 6)}"] if others or versions else []
        if rose := [place for place, each in self.cells.items() if each.forward_calls and each.forward_calls.rose]:
            lines.append(f"More forward calls than in the base: {describe(rose)}")
        return lines

    def transcript_errors(self, place: Place, items: Collection[str]) -> list[Quality]:
        """WER and CER over those of the head's `items` that the base decoded too."""

        def narrowed(each: Sighting) -> Sighting:
            kept = [item for item in each.cell.items if item.id in items]
            return replace(each, cell=each.cell.model_copy(update={"items": kept, "latency": None}))

        compared = self._compare(self._old[place], list(map(narrowed, self._new[place]))).get(place)
        return [each for each in compared.quality if each.measure != "token_error_rate"] if compared else []

    def with_change(self, fault: Fault) -> Fault:
        compared = self.cells.get((fault.workload, fault.target))
        if compared is None or compared.base_status not in ("pass", "fail"):
            return fault
        persists = _place_of(fault.finding) in map(_place_of, compared.persisting)
        is_new = _place_of(fault.finding) in map(_place_of, compared.new)
        return fault.model_copy(update={"change": "new" if is_new else "persisting" if persists else None})

    def gone(self) -> list[Fault]:
        """The base's faults that are fixed, or that the head could not have shown."""
        gone: dict[str, Fault] = {}
        for place, compared in self.cells.items():
            changes = dict.fromkeys(map(_place_of, compared.fixed), "fixed")
            changes |= dict.fromkeys(map(_place_of, compared.unverified), "unverified")
            for fault in (fault for each in self._old[place] for fault in faults_in(each)):
                if change := changes.get(_place_of(fault.finding)):
                    gone[fault.id] = fault.model_copy(update={"change": change})
        return list(gone.values())

    def _compare(self, old: list[Sighting], new: list[Sighting]) -> dict[Place, CellComparison]:
        if not old or not new:
            return {}
        comparison = compare(runs_holding(old), runs_holding(new) + self._head.remeasurements)
        return {(cell.workload, cell.target): cell for cell in comparison.cells}


def _place_of(finding: Finding) -> tuple[str, str | None, int]:
    return finding.kind, finding.item, finding.window
