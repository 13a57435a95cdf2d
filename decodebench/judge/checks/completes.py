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
BAD_OUTPUT = Kind(
    "bad-output",
    meaning="An application gave something that is neither text nor tokens",
    cause="The application returned or printed something other than its result.",
    fix="Return the text, the ids, or a dict with `text`, `tokens` or `segments`. A program prints that on stdout, "
    "in UTF-8, and all else on stderr.",
    ends_decoding=True,
)
ONLY_SOME_CALLS = {
    "cause": "Another call with the same input worked, so this one depends on the calls before it, or on whether "
    "scores are asked for.",
    "fix": "Look for set-up that is left to the first call, and for state that one call leaves to the next.",
}


@CHECKS.register
class Completes(Check):
    """The decode comes to its end."""

    name, rank = "completes", 2000
    kinds = (CRASH, TIMEOUT, BAD_OUTPUT)
    needs_tokens = False

    def judge(self, evidence: Evidence) -> Outcome:
        trace = evidence.trace
        if not trace.error:
            return Outcome([])
        others = [*evidence.decodes.get("untraced", ()), *evidence.decodes.get("set-aside", ())]
        worked = not trace.timed_out and any(not call.error for call in others)
        return Outcome([failure(trace).model_copy(update=ONLY_SOME_CALLS if worked else {})])


def failure(trace: Trace, what: str = "") -> Finding:
    """The finding for a failed decode. `what` names the decode, if it is not the one being judged."""
    kind = TIMEOUT if trace.timed_out else BAD_OUTPUT if trace.bad_output else CRASH
    if what:
        return kind.finding(message=f"{what} failed: {trace.error}")
    return kind.finding(step=trace.steps[-1].index + 1 if trace.steps else None, message=trace.error)
