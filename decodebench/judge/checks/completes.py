"""Decodes that raise, die or hang."""

from ...schema import Finding, Trace
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence

CRASH = Kind(
    "crash",
    meaning="The code under test raised or died",
    cause="The code under test raised or died, and no other finding explains it.",
    fix="Read the message; if a runtime refuses the file, check that it is whole and built for that runtime's version.",
    ends_decoding=True,
)
TIMEOUT = Kind(
    "timeout",
    meaning="The code under test hung",
    cause="The code under test did not answer in time.",
    fix="Raise the target's `timeout` if the model is merely slow.",
    ends_decoding=True,
)


@CHECKS.register
class Completes(Check):
    """The decode comes to its end."""

    name, rank = "completes", 2000
    kinds = (CRASH, TIMEOUT)

    def judge(self, evidence: Evidence) -> Outcome:
        return Outcome([failure(evidence.trace)] if evidence.trace.error else [])


def failure(trace: Trace, what: str = "") -> Finding:
    """`what` names the decode, if it is not the one that is judged."""
    kind = TIMEOUT if trace.timed_out else CRASH
    if what:
        return kind.finding(message=f"{what} failed: {trace.error}")
    return kind.finding(step=trace.steps[-1].index + 1 if trace.steps else None, message=trace.error)
