"""The target's tokens beside the reference's."""

from collections.abc import Iterable

from ...schema import Conditions, Finding, Trace
from ...schema.paths import Tree, margin_of, through_eos
from ..base import CHECKS, UNOBSERVABLE, Check, Outcome
from ..divergence import Divergence, diverges, first_drift
from ..evidence import Evidence
from ..figures import ItemFigures, Totals, top_token
from ..mismatch import NEAR_TIE, TOKEN_MISMATCH, mismatch


@CHECKS.register
class SameAsReference(Check):
    """The tokens are the reference's, or differ by a near-tie."""

    name, rank = "reference", 100
    kinds = (TOKEN_MISMATCH, NEAR_TIE)
    probes = ("reference", "replayed", "forced")

    def judge(self, evidence: Evidence) -> Outcome | None:
        reference, margin = evidence.reference, evidence.margin
        if evidence.options.do_sample:
            return None
        if reference is None or evidence.trace.error:
            return UNOBSERVABLE
        if margin is None:
            return Outcome([])  # int8 is judged on agreement, over the whole item
        divergence = diverges(reference, evidence.trace, evidence.options)
        if divergence is None:
            return Outcome([], notes=_drift_notes(evidence, reference, margin))
        first = mismatch(evidence, reference, divergence, TOKEN_MISMATCH, "the reference")
        return Outcome([first] if first.fails else [first, *_after_a_tie(evidence, margin)])

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        """int8's floors."""
        tolerance = conditions.tolerance
        if tolerance.margin is not None:
            return None
        totals = Totals(segments)
        if not totals.compared:
            return None
        findings = []
        for name, item in totals.items.items():
            if not item.crashed:
                findings += _below(tolerance.int8_item, item, name, item.first_difference)
        if not any(item.crashed for item in totals.compared):
            findings += _below(tolerance.int8_cell, totals, None, None)
        return Outcome(findings)


def _drift_notes(evidence: Evidence, reference: Trace, margin: float) -> tuple[str, ...]:
    """Equal tokens pass, but scores this far apart will not give equal tokens on other inputs."""
    drift = first_drift(reference, evidence.trace, margin)
    if drift is None:
        return ()
    return (f"item {evidence.item} has the right tokens, but its scores are off by {drift[1]:.3g} at step {drift[0]}",)


def _after_a_tie(evidence: Evidence, margin: float) -> list[Finding]:
    """The target is then on a path that only the replay has scored."""
    replayed = evidence.decode("replayed")
    if replayed is None:
        return []
    tokens = through_eos(evidence.trace.sequences[0], evidence.options)
    for step, row in enumerate(Tree(replayed).along(tokens) or []):
        if margin_of(row, tokens[step]) > margin:
            wrong = Divergence(step, 0, top_token(row), tokens[step], margin_of(row, tokens[step]))
            return [mismatch(evidence, replayed, wrong, TOKEN_MISMATCH, "the reference, given the same tokens so far,")]
    return []


def _below(floor: float, figures: ItemFigures | Totals, item: str | None, step: int | None) -> list[Finding]:
    name, value = "teacher-forced agreement", figures.agreement
    if value is None:
        name, value = "token accuracy", figures.token_accuracy
    if value is None or value >= floor:
        return []
    message = f"{name} is {value:.2f} for the {'cell' if item is None else 'item'}, below int8's floor of {floor:g}"
    evidence = {"measure": name, "value": value, "floor": floor}
    return [TOKEN_MISMATCH.finding(item=item, step=step, evidence=evidence, message=message)]
