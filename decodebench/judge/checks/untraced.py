"""Judges the plain (unwatched) calls, which are the ones that users make."""

from dataclasses import replace

from ...schema import Finding, Trace
from ...schema.paths import same_tokens
from ..base import CHECKS, Check, Outcome
from ..evidence import Evidence
from ..segment import judge_segment
from ..set_aside import WATCHED_IS_RIGHT
from .completes import CRASH, ONLY_SOME_CALLS, TIMEOUT, failure

WHOLE_IS_RIGHT = {
    "cause": "An earlier reply to the same request, which came whole, is right.",
    "fix": "Look at how pieces are held back and flushed at the end, and at what one request leaves to the next.",
}


@CHECKS.register
class Untraced(Check):
    """Every plain call that differs from the first passes the checks too."""

    name, rank = "untraced", 120
    kinds = (CRASH, TIMEOUT)  # and whatever the other checks find

    def judge(self, evidence: Evidence) -> Outcome | None:
        if evidence.decodes.keys().isdisjoint(("untraced", "redrawn")) or evidence.trace.error:
            return None
        findings, judged = [], [evidence.trace]
        for call in evidence.plain_calls("untraced"):
            if call.error or not any(_same_output(call, other, evidence) for other in judged):
                judged.append(call)
                findings += _judge_call(call, evidence, _when(call))
        if (greedy := evidence.decode("greedy")) and greedy.error:
            findings.append(failure(greedy, "the same call without do_sample"))
        for call in evidence.plain_calls("redrawn"):
            # The item's own tokens and steps are those of the traced call.
            if found := [
                each.model_copy(update={"step": None}) for each in _judge_call(call, evidence, "in a further draw")
            ]:
                return Outcome(findings + found)
        return Outcome(findings)


def _when(call: Trace) -> str:
    return "when streamed" if call.streamed else "in an earlier call" if call.steps else "when not traced"


def _same_output(call: Trace, other: Trace, evidence: Evidence) -> bool:
    """Whether two decodes agree in tokens, and in prefix and scores if the plain call returned those."""
    same = same_tokens(call, other, evidence.options, evidence.conditions.plain_call_omits_eos)
    return same and call.prefix in (None, other.prefix) and call.scores in (None, other.scores)


def _judge_call(call: Trace, evidence: Evidence, when: str) -> list[Finding]:
    if call.error:
        return [failure(call).model_copy(update={} if call.timed_out else ONLY_SOME_CALLS)]
    of_the_reference = {
        probe: traces for probe, traces in evidence.decodes.items() if probe in ("reference", "replayed")
    }
    found = judge_segment(replace(evidence, trace=call, decodes=of_the_reference)).findings
    if found and not evidence.options.do_sample and _watched_is_right(replace(evidence, decodes=of_the_reference)):
        advice = WHOLE_IS_RIGHT if call.streamed else WATCHED_IS_RIGHT
        found = [each.model_copy(update=advice) if each.fails else each for each in found]
    return [
        each.model_copy(
            update={
                "message": f"{when}, {each.message}",
                "follows": None,
                "output": call.sequences,
            }
        )
        for each in found
    ]


def _watched_is_right(evidence: Evidence) -> bool:
    return not any(each.fails for each in judge_segment(evidence).findings)
