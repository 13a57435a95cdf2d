"""Adds up a cell's segments into its items, findings, checks and figures."""

from dataclasses import dataclass, field
from typing import Any

from ..schema import CheckState, Finding, ItemResult
from . import accuracy
from .advice import advised
from .comparison import teacher_forced
from .evidence import Evidence, best, first_difference
from .segment import judge_segment
from .tolerances import Tolerances

_WORST_FIRST: list[CheckState] = ["failed", "unobservable", "passed"]


@dataclass
class ItemTally:
    tokens: list[int] = field(default_factory=list)
    reference_tokens: list[int] | None = None
    errors: int = 0
    compared: int = 0  # the reference's length over the windows that could be compared
    agreeing: int = 0
    forced_steps: int = 0
    logit_error: float | None = None
    first_difference: int | None = None
    crashed: bool = False

    @property
    def token_accuracy(self) -> float | None:
        return None if self.reference_tokens is None else accuracy.token_accuracy(self.errors, self.compared)

    @property
    def agreement(self) -> float | None:
        return self.agreeing / self.forced_steps if self.forced_steps else None


class Tally:
    def __init__(self, tolerances: Tolerances, quantised: bool) -> None:
        self._tolerances, self._quantised = tolerances, quantised
        self.items: dict[str, ItemTally] = {}
        self.findings: list[Finding] = []
        self.checks: dict[str, CheckState] = {}

    def add(self, item: str, window: int, evidence: Evidence) -> None:
        judgement, offset = judge_segment(evidence), len(self.findings)
        for finding in judgement.findings:
            follows = None if finding.follows is None else finding.follows + offset
            self.findings.append(
                advised(finding.model_copy(update={"item": item, "window": window, "follows": follows}))
            )
        for name, state in judgement.checks.items():
            self.checks[name] = min(self.checks.get(name, state), state, key=_WORST_FIRST.index)
        tally, tokens = self.items.setdefault(item, ItemTally()), best(evidence.trace, evidence.rules)
        if evidence.reference:
            expected = best(evidence.reference, evidence.rules)
            if expected != tokens and tally.first_difference is None:
                tally.first_difference = first_difference(expected, tokens)
            tally.reference_tokens = (tally.reference_tokens or []) + expected
            tally.errors += accuracy.token_errors(expected, tokens)
            tally.compared += len(expected)
        tally.tokens += tokens
        tally.crashed |= evidence.trace.error is not None
        if forced := teacher_forced(evidence):
            tally.agreeing += forced.agreeing
            tally.forced_steps += len(forced.choices)
            tally.logit_error = _largest([tally.logit_error, forced.logit_error])

    def figures(self, items: list[ItemResult]) -> dict[str, Any]:
        """The cell's fields. Applies int8's floors, so call it once, when every segment is in."""
        compared = [each for each in self.items.values() if each.reference_tokens is not None]
        lengths = [max(each.compared, 1) for each in compared]
        errors = sum(min(each.errors, length) for each, length in zip(compared, lengths, strict=True))
        steps = sum(each.forced_steps for each in compared)
        token_accuracy = accuracy.token_accuracy(errors, sum(lengths)) if compared else None
        agreement = sum(each.agreeing for each in compared) / steps if steps else None
        if self._quantised and compared:
            for name, each in self.items.items():
                if not each.crashed:
                    self._require(
                        self._tolerances.int8_item, each.agreement, each.token_accuracy, name, each.first_difference
                    )
            if not any(each.crashed for each in compared):
                self._require(self._tolerances.int8_cell, agreement, token_accuracy, None, None)
        return {
            "token_accuracy": token_accuracy,
            "agreement": agreement,
            "logit_error": _largest([each.logit_error for each in compared]),
            "wer": accuracy.error_rate((item.text_errors for item in items), "word"),
            "cer": accuracy.error_rate((item.text_errors for item in items), "character"),
            "findings": self.findings,
            "checks": self.checks,
        }

    def _require(
        self, floor: float, agreement: float | None, accuracy: float | None, item: str | None, step: int | None
    ) -> None:
        name, value = ("token accuracy", accuracy) if agreement is None else ("teacher-forced agreement", agreement)
        if value is None or value >= floor:
            return
        earlier = (at for at, each in enumerate(self.findings) if each.fails and item in (None, each.item))
        follows = next((at for at in earlier if self.findings[at].follows is None), None)
        message = f"{name} is {value:.2f} for the {'cell' if item is None else 'item'}, below int8's floor of {floor:g}"
        evidence = {"measure": name, "value": value, "floor": floor}
        self.findings.append(
            advised(
                Finding(
                    kind="token-mismatch", item=item, step=step, evidence=evidence, message=message, follows=follows
                )
            )
        )
        self.checks["reference"] = "failed"


def _largest(values: list[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)
