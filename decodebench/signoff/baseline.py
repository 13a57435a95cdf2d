"""The candidate against its base, through `compare`."""

from collections import defaultdict
from collections.abc import Collection

from ..compare import CellComparison, Difference, LatencyChange, compare
from ..compare.renames import former_places
from ..compare.sides import Place, Sighting
from ..schema import Finding
from ..support.text import listed
from .candidate import ReleaseCandidate, runs_holding
from .failures import failures_in
from .report import Failure, Reason, Timed, describe

WORTH_A_REMARK = 1.08  # a ratio of times that has no verdict


class Baseline:
    def __init__(self, base: ReleaseCandidate, head: ReleaseCandidate, required: Collection[Place]) -> None:
        self.candidate, self._head = base, head
        # Two names for runs of one revision share its evidence, and a run is not compared with itself.
        only_head: set[str] = set()
        only_base: set[str] = set()
        if base.revision.id == head.revision.id:
            head_ids, base_ids = {run.id for run in head.named}, {run.id for run in base.named}
            only_head, only_base = head_ids - base_ids, base_ids - head_ids
        self.former = former_places(
            *({place: own for place in side.places if (own := side.at(place))} for side in (base, head))
        )
        self._old = {
            place: [each for each in base.at(self.former.get(place, place)) if each.run.id not in only_head]
            for place in required
        }
        self._new = {place: [each for each in head.at(place) if each.run.id not in only_base] for place in required}
        self.cells: dict[Place, CellComparison] = self._compare(
            list({id(each): each for evidence in self._old.values() for each in evidence}.values()),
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
        named = [
            f"{each.name} {each.base or 'none'} → {each.head or 'none'}"
            for each in self.differences
            if each.aspect in ("option", "version")
        ]
        others = [each.aspect for each in self.differences if each.aspect in ("weights", "reference", "inputs")]
        lines = [f"Changed since the base: {listed(others + named, 6)}"] if others or named else []
        if rose := [place for place, each in self.cells.items() if each.forward_calls and each.forward_calls.rose]:
            lines.append(f"More forward calls than in the base: {describe(rose)}")
        if slower := [place for place, each in self.cells.items() if _looks_slower(each.latency)]:
            lines.append(f"Looks slower than the base, which only `compare --remeasure` can tell: {describe(slower)}")
        return lines

    def sides(self, place: Place) -> tuple[list[Sighting], list[Sighting]]:
        return self._old[place], self._new[place]

    def lost_checks(self) -> list[Reason]:
        alike = _alike({place: cell.lost_checks for place, cell in self.cells.items()})
        return [
            Reason(
                effect="incomplete",
                text=f"checks that the base could observe and the head cannot: {checks}",
                places=places,
                fix="Have the target show its scores, and be decoded, as it was on the base.",
                allowance="lost-check",
            )
            for checks, places in alike.items()
        ]

    def loosened(self) -> list[Reason]:
        alike = _alike({place: cell.loosened for place, cell in self.cells.items()})
        return [
            Reason(
                effect="incomplete",
                text=f"held to less than the base: {changes}",
                places=places,
                fix="Put back what the base had, and measure again.",
                allowance="looser-tolerance",
            )
            for changes, places in alike.items()
        ]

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


def _looks_slower(change: LatencyChange | None) -> bool:
    if change is None or change.ratio is None or not change.unsettled:
        return False
    return change.verdict == "inconclusive" and change.ratio > WORTH_A_REMARK


def _finding_key(finding: Finding) -> tuple[str, str | None, int]:
    return finding.kind, finding.item, finding.window


def _alike(names: dict[Place, list[str]]) -> dict[str, list[Place]]:
    """The places that have any names, by those names."""
    places: dict[str, list[Place]] = defaultdict(list)
    for place, own in names.items():
        if own:
            places[", ".join(own)].append(place)
    return places
