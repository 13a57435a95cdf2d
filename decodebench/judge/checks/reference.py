"""Compares the target's tokens with the reference's."""

from collections.abc import Iterable

from ...schema import Conditions, Finding
from ..base import CHECKS, UNOBSERVABLE, Check, Outcome
from ..divergence import diverges
from ..evidence import Evidence
from ..figures import ItemFigures, Totals
from ..mismatch import NEAR_TIE, TOKEN_MISMATCH, mismatch
from ..regrets import by_regret, choices_of

# Default floors for int8 whose tokens cannot be replayed, so that it is still checked against something.
LAST_RESORT_FLOORS = {"cell": 0.85, "item": 0.5}
FLOOR_ADVICE = {
    "cause": "Too many tokens differ from the reference's. A floor does not tell near-ties from real errors.",
    "fix": "Read the cell's regret: if that is small, the floor is too strict for so few tokens.",
}


@CHECKS.register
class SameAsReference(Check):
    """The tokens are the reference's, or differ by a near-tie; int8 is held only to floors that the suite writes."""

    name, rank = "reference", 100
    kinds = (TOKEN_MISMATCH, NEAR_TIE)

    def judge(self, evidence: Evidence) -> Outcome | None:
        reference = evidence.reference
        if evidence.options.do_sample:
            return None
        if reference is None or evidence.trace.error:
            return UNOBSERVABLE
        if evidence.margin is None:
            return Outcome([])
        divergence = diverges(reference, evidence.trace, evidence.options)
        if divergence is None:
            return Outcome([])
        divergence = by_regret(evidence, divergence, evidence.trace)
        return Outcome([mismatch(evidence, reference, divergence, TOKEN_MISMATCH, "the reference")])

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        tolerance = conditions.tolerance
        if tolerance.margin is not None or conditions.options.do_sample:
            return None
        floors = {"cell": tolerance.int8_cell, "item": tolerance.int8_item}
        if any(not each.faulted and choices_of(each, each.trace) is None for each in segments):
            floors = {scope: LAST_RESORT_FLOORS[scope] if floor is None else floor for scope, floor in floors.items()}
        totals = Totals(segments)
        if not totals.compared:
            return None
        findings = []
        for name, item in totals.items.items():
            if not item.crashed:
                findings += _below(floors["item"], item, name, item.first_difference)
        if not any(item.crashed for item in totals.compared):
            findings += _below(floors["cell"], totals, None, None)
        return Outcome(findings)


def _below(floor: float | None, figures: ItemFigures | Totals, item: str | None, step: int | None) -> list[Finding]:
    name, value = "teacher-forced agreement", figures.agreement
    if value is None:
        name, value = "token accuracy", figures.token_accuracy
    if floor is None or value is None or value >= floor:
        return []
    message = f"{name} is {value:.2f} for the {'cell' if item is None else 'item'}, below int8's floor of {floor:g}"
    evidence = {"measure": name, "value": value, "floor": floor}
    return [
        TOKEN_MISMATCH.finding(
            item=item, step=step, evidence=evidence, message=message, extent=floor - value, **FLOOR_ADVICE
        )
    ]
