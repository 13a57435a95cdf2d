"""Compares the weights of a converted file with the checkpoint's."""

from collections.abc import Iterable

from ...schema import Conditions
from ...support.text import counted
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence

WEIGHT_MISMATCH = Kind(
    "weight-mismatch",
    meaning="A weight in the file is not the checkpoint's, by more than its rounding",
    cause="The file was made from another checkpoint, or the conversion damaged this tensor.",
    fix="Convert the suite's checkpoint again, or name the one that the file was made from.",
)


@CHECKS.register
class Weights(Check):
    """Each weight that can be read from the target's file is the checkpoint's, within its rounding."""

    name, rank = "weights", 3
    kinds = (WEIGHT_MISMATCH,)
    needs_tokens = False

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        weights = conditions.weights
        if weights is None or not (weights.read or weights.wrong):
            return None
        if not weights.wrong:
            return Outcome([])
        first, *others = weights.wrong
        message = f"{first.name} {first.how} in {first.file}, where it is {first.stored_as}"
        message += f"; {counted(len(weights.wrong), 'tensor')} differ in all" if others else ""
        facts = {"tensors": [each.name for each in weights.wrong]}
        finding = WEIGHT_MISMATCH.finding(message=message, stage=first.name, evidence=facts, extent=len(weights.wrong))
        return Outcome([finding], explanation=finding)
