"""What a check is."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from ..schema import CheckState, Conditions, Finding, Trace
from ..support.registry import Registered, Registry
from .evidence import Evidence


@dataclass(frozen=True)
class Kind:
    """Of finding. Each has a page in docs/findings/."""

    name: str
    meaning: str
    cause: str
    fix: str
    ends_decoding: bool = False  # so it may hide other findings
    spoils_scores: bool = False  # so anything after it may follow from it
    stands_alone: bool = False  # only spoiled scores can account for it
    last_resort: bool = False  # it is reported only where nothing else is
    sways_beams: bool = False  # however late, it can change which beam wins, and so the very first token

    def finding(self, **fields: Any) -> Finding:
        return Finding.model_validate({"kind": self.name, "cause": self.cause, "fix": self.fix} | fields)


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    observable: bool = True
    explains_error: bool = False  # the exception that ended the decode is then no finding of its own
    notes: tuple[str, ...] = ()
    figures: dict[str, Any] = field(default_factory=dict)  # fields of the cell, from `judge_together`
    explanation: Finding | None = None  # from there too: the cause of the cell's mismatches
    listed: bool = True  # among the cell's checks

    @property
    def state(self) -> CheckState:
        if any(finding.fails for finding in self.findings):
            return "failed"
        return "passed" if self.observable else "unobservable"


UNOBSERVABLE = Outcome([], observable=False)


class Check(Registered):
    """The lower its `rank`, the deeper a fault that it finds: at one step, that explains what later checks find."""

    kinds: ClassVar[tuple[Kind, ...]]  # all that it can find
    invariant: ClassVar[bool] = False  # any correct decode passes it by itself, so the reference is held to it too
    needs_tokens: ClassVar[bool] = True  # so it is unobservable where clips are judged by their text

    def judge(self, evidence: Evidence) -> Outcome | None:
        """One segment. None where the check does not apply."""
        return None

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        """What shows only over a whole cell. Its findings name their items themselves. `segments` can be read again."""
        return None

    def outcome(self, evidence: Evidence) -> Outcome | None:
        """That of `judge`, if the evidence allows the check."""
        if evidence.conditions.by_text and self.needs_tokens:
            applies = self.judge(replace(evidence, trace=Trace(), decodes={}))
            return applies and UNOBSERVABLE
        return self.judge(evidence)

    def outcome_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        """That of `judge_together`, if the evidence allows the check."""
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
