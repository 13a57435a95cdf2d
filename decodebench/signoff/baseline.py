"""The candidate against its base, through `compare`."""

from collections.abc import Collection
from dataclasses import replace

from ..compare import CellComparison, Difference, Quality, compare
from ..compare.sides import Place, Sighting
from ..schema import Finding
from ..support.text import listed
from .candidate import ReleaseCandidate, runs_holding
from .failures import failures_in
from .report import Failure, Timed, describe


class Baseline:
    def __init__(self, base: ReleaseCandidate, head: ReleaseCandidate, required: Collection[Place]) -> None:
        self.candidate, self._head = base, head
        # Two names for runs of one revision share its evidence, and a run is not compared with itself.
        only_head: set[str] = set()
        only_base: set[str] = set()
        if base.revision.id == head.revision.id:
            head_ids, base_ids = {run.id for run in head.named}, {run.id for run in base.named}
            only_head, only_base = head_ids - base_ids, base_ids - head_ids
        self._old = {place: [each for each in base.at(place) if each.run.id not in only_head] for place in required}
        self._new = {place: [each for each in head.at(place) if each.run.id not in only_base] for place in required}
        self.cells: dict[Place, CellComparison] = self._compare(
            [each for evidence in self._old.values() for each in evidence],
            [each for evidence in self._new.values() for each in evidence],
        )

    @property
    def differences(self) -> list[Difference]:
        """A cell that only one side measured has none."""
        return list(dict.fromkeys(each for cell in self.cells.values() for each in cell.differences))

    def latency(self) -> list[Timed]:
        cells = self.cells.values()
        return [
            Timed(workload=cell.workload, target=cell.target, change=cell.latency) for cell in cells if cell.latency
        ]

    def remarks(self) -> list[str]:
        """What changed is the first place to look for a cause."""
        versions = [
            f"{each.name} {each.base or 'none'} → {each.head or 'none'}"
            for each in self.differences
            if each.aspect == "version"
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

    def with_change(self, failure: Failure) -> Failure:
        compared = self.cells.get((failure.workload, failure.target))
        if compared is None or compared.base_status not in ("pass", "fail"):
            return failure
        if _finding_key(failure.finding) in map(_finding_key, compared.new):
            return failure.model_copy(update={"change": "new"})
        if _finding_key(failure.finding) in map(_finding_key, compared.persisting):
            return failure.model_copy(update={"change": "persisting"})
        return failure

    def gone(self) -> list[Failure]:
        """The base's failures that are fixed, or that the head could not have shown."""
        gone: dict[str, Failure] = {}
        for place, compared in self.cells.items():
            changes = dict.fromkeys(map(_finding_key, compared.fixed), "fixed")
            changes |= dict.fromkeys(map(_finding_key, compared.unverified), "unverified")
            for failure in (failure for each in self._old[place] for failure in failures_in(each)):
                if change := changes.get(_finding_key(failure.finding)):
                    gone[failure.id] = failure.model_copy(update={"change": change})
        return list(gone.values())

    def _compare(self, old: list[Sighting], new: list[Sighting]) -> dict[Place, CellComparison]:
        if not old or not new:
            return {}
        comparison = compare(runs_holding(old), runs_holding(new) + self._head.remeasurements)
        return {(cell.workload, cell.target): cell for cell in comparison.cells}


def _finding_key(finding: Finding) -> tuple[str, str | None, int]:
    return finding.kind, finding.item, finding.window
