"""The outcome of every workload on every target that is required or was run."""

from ..compare.sides import Place, Sighting
from ..judge.accuracy import rescored
from .candidate import ReleaseCandidate
from .coverage import Coverage
from .report import Entry, Failure, LimitCheck, Outcome
from .terms import Terms


def matrix_of(
    terms: Terms, candidate: ReleaseCandidate, coverage: Coverage, failures: list[Failure], checks: list[LimitCheck]
) -> list[Entry]:
    targets = dict.fromkeys([*terms.targets, *(target for _, target in candidate.places)])
    against: list[Failure | LimitCheck] = [check for check in checks if check.outcome == "broken" or check.waiver]
    in_doubt = {(check.workload, check.target) for check in checks if check.exceeded and not check.waiver}
    against += [
        failure for failure in failures if failure.required or (failure.workload, failure.target) not in terms.required
    ]

    def outcome(place: Place, shown: Sighting | None) -> Outcome:
        own = [each for each in against if (each.workload, each.target) == place]
        if any(not each.waiver for each in own):
            return "fail"
        if place in terms.required:
            if not coverage.complete[place] or place in in_doubt:
                return "missing"
            return "waived" if own else "pass"
        if shown:
            return "waived" if own else shown.cell.status
        return "excluded" if place[1] in terms.targets else "not run"

    def entry(place: Place) -> Entry:
        shown = _shown(place, candidate, coverage)
        bare = Entry(
            workload=place[0], target=place[1], required=place in terms.required, outcome=outcome(place, shown)
        )
        if shown is None:
            return bare
        cell = rescored(shown.cell).model_copy(update={"items": [], "findings": []})
        machine = shown.run.machine_of(shown.cell)
        source = {"run": shown.run.id, "machine": machine.id, "cell": cell, "items": len(shown.cell.items)}
        return bare.model_copy(update=source)

    return [entry((workload, target)) for workload in terms.workloads for target in targets]


def _shown(place: Place, candidate: ReleaseCandidate, coverage: Coverage) -> Sighting | None:
    """The latest failure over all the items, else the cell that stands for the complete ones, else the latest."""
    evidence = candidate.at(place)
    if not evidence:
        return None
    failed = [each for each in evidence if each.cell.status == "fail" and not coverage.missing_items(each)]
    if failed:
        return failed[-1]
    return coverage.chosen(place) or evidence[-1]
