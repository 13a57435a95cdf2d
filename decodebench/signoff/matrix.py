"""The outcome of every workload on every target that is required or was run."""

from ..compare.sides import Place, Sighting
from ..judge.accuracy import rescored
from .coverage import Coverage
from .evidence import Evidence
from .report import Entry, Outcome, Reason
from .terms import Terms


def matrix_of(
    terms: Terms, evidence: Evidence, coverage: Coverage, reasons: list[Reason], waived: set[Place]
) -> list[Entry]:
    def outcome(place: Place, shown: Sighting | None) -> Outcome:
        if place not in terms.required:
            return shown.cell.status if shown else "excluded" if place[1] in terms.targets else "not run"
        if effects := {reason.effect for reason in reasons if place in reason.places}:
            return "fail" if "no-go" in effects else "missing"
        return "waived" if place in waived else "pass"

    def entry(place: Place) -> Entry:
        shown, required = _shown(place, evidence, coverage), place in terms.required
        bare = Entry(workload=place[0], target=place[1], required=required, outcome=outcome(place, shown))
        if shown is None:
            return bare
        cell = rescored(shown.cell).model_copy(update={"items": [], "findings": []})
        source = {"run": shown.run.id, "machine": shown.machine.id, "cell": cell, "items": len(shown.cell.items)}
        return bare.model_copy(update=source)

    targets = dict.fromkeys([*terms.targets, *(target for _, target in evidence.places)])
    return [entry((workload, target)) for workload in terms.suite.workloads for target in targets]


def _shown(place: Place, evidence: Evidence, coverage: Coverage) -> Sighting | None:
    """The cell to show: the latest failure that decoded every item, else `coverage.chosen`, else the latest."""
    own = evidence.at(place)
    if failed := [each for each in own if each.cell.status == "fail" and not coverage.missing_items(each)]:
        return failed[-1]
    return coverage.chosen.get(place) or (own[-1] if own else None)
