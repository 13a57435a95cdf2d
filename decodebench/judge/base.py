"""The base class of checks, and the kinds of finding that they report."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from ..schema import CheckState, Conditions, Finding, Trace
from ..support.registry import Registered, Registry
from .evidence import Evidence


@dataclass(frozen=True)
class Kind:
    """A kind of finding. Each has a row in docs/findings.md."""

    name: str
    meaning: str
    cause: str
    fix: str
    ends_decoding: bool = False  # so it may hide other findings
    spoils_scores: bool = False  # so anything after it may follow from it
    stands_alone: bool = False  # it can only follow from a finding that spoils scores
    last_resort: bool = False  # reported only if no other finding fails
    sways_beams: bool = False  # however late, it can change which beam wins, and so the very first token

    def finding(self, **fields: Any) -> Finding:
        return Finding.model_validate({"kind": self.name, "cause": self.cause, "fix": self.fix} | fields)


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    observable: bool = True
    explains_error: bool = False  # if so, the exception that ended the decode is not reported separately
    notes: tuple[str, ...] = ()
    figures: dict[str, Any] = field(default_factory=dict)  # fields of the cell, from `judge_together`
    explanation: Finding | None = None  # from `judge_together` too: the cause of the cell's mismatches
    listed: bool = True  # whether it appears among the cell's checks

    @property
    def state(self) -> CheckState:
        if any(finding.fails for finding in self.findings):
            return "failed"
        return "passed" if self.observable else "unobservable"


UNOBSERVABLE = Outcome([], observable=False)


class Check(Registered):
    """The lower its `rank`, the deeper a fault that it finds: at one step, that explains what later checks find."""

    kinds: ClassVar[tuple[Kind, ...]]  # all that it can find
    invariant: ClassVar[bool] = False  # any correct decode passes it by itself, so it is run on the reference too
    needs_tokens: ClassVar[bool] = True  # so it is unobservable where clips are judged by their text

    def judge(self, evidence: Evidence) -> Outcome | None:
        """Judges one segment. None if the check does not apply."""
        return None

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        """Judges a whole cell; each finding must name its own item. `segments` can be iterated more than once."""
        return None

    def outcome(self, evidence: Evidence) -> Outcome | None:
        """The result of `judge`, or unobservable if the check needs tokens and only text is judged."""
        if evidence.conditions.by_text and self.needs_tokens:
            applies = self.judge(replace(evidence, trace=Trace(), decodes={}))
            return applies and UNOBSERVABLE
        return self.judge(evidence)

    def outcome_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        """The result of `judge_together`, or unobservable if the check needs tokens and only text is judged."""
        if conditions.by_text and self.needs_tokens:
            return self.judge_together(conditions, ()) and UNOBSERVABLE
        return self.judge_together(conditions, segments)


CHECKS = Registry[Check](f"{__package__}.checks")


def finding_kinds() -> dict[str, Kind]:
    return {kind.name: kind for check in CHECKS.values() for kind in check.kinds}


def checks_finding(kind: str) -> list[str]:
    return [name for name, check in CHECKS.items() if kind in (each.name for each in check.kinds)]


def ends_decoding(kind: str) -> bool:
    """A stored kind may be one that no check here declares."""
    known = finding_kinds().get(kind)
    return bool(known and known.ends_decoding)
