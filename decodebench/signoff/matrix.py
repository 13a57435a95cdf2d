"""The outcome of every workload on every target that is required or was run."""

from typing import Any

from ..compare.sides import Place
from ..suite.file import Suite
from .candidate import Candidate
from .coverage import Coverage
from .policy import Policy
from .report import Entry, Fault, LimitCheck


def matrix_of(
    suite: Suite,
    policy: Policy,
    candidate: Candidate,
    coverage: Coverage,
    faults: list[Fault],
    checks: list[LimitCheck],
) -> list[Entry]:
    wanted = list(policy.require or suite.default_targets)
    targets = dict.fromkeys([*wanted, *(target for _, target in candidate.places)])
    against: list[Fault | LimitCheck] = [check for check in checks if check.outcome == "broken"]
    against += [fault for fault in faults if fault.required or (fault.workload, fault.target) not in coverage.required]

    def entry(place: Place) -> Entry:
        required, evidence = place in coverage.required, candidate.at(place)
        own = [each for each in against if (each.workload, each.target) == place]
        failed = [each for each in evidence if each.cell.status == "fail" and not coverage.missing_items(each)]
        shown = failed[-1] if failed else coverage.chosen(place) or (evidence[-1] if evidence else None)
        if any(not each.waiver for each in own):
            outcome = "fail"
        elif required:
            outcome = "missing" if not coverage.complete[place] else "waived" if own else "pass"
        elif shown:
            outcome = "waived" if own else shown.cell.status
        else:
            outcome = "excluded" if place[1] in wanted else "not run"
        fields: dict[str, Any] = {"workload": place[0], "target": place[1], "required": required, "outcome": outcome}
        if shown:
            fields |= {"run": shown.run.id, "machine": shown.run.machine.id, "items": len(shown.cell.items)}
            fields["cell"] = shown.cell.model_copy(update={"items": [], "findings": []})
        return Entry(**fields)

    return [entry((workload, target)) for workload in suite.workloads for target in targets]
