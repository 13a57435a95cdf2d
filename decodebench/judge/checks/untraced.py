"""The plain call, which is the one that users make."""

from dataclasses import replace

from ...schema.paths import content
from ..base import CHECKS, Check, Outcome
from ..evidence import Evidence, as_tokens_only, odd_one
from ..segment import judge_segment
from .completes import CRASH, TIMEOUT, failure


@CHECKS.register
class Untraced(Check):
    """Where the plain call differs from the watched one, it passes the checks too."""

    name, rank = "untraced", 120
    kinds = (CRASH, TIMEOUT)  # and whatever the other checks find
    probes = ("untraced",)

    def judge(self, evidence: Evidence) -> Outcome | None:
        trace, options = evidence.trace, evidence.options
        if "untraced" not in evidence.decodes or trace.error:
            return None
        untraced = odd_one(evidence.decodes["untraced"])
        if untraced.error:
            return Outcome([failure(untraced)])
        if [content(each, options) for each in untraced.sequences] == [
            content(each, options) for each in trace.sequences
        ]:
            return Outcome([])
        decodes = {"reference": [evidence.reference]} if evidence.reference else {}
        found = judge_segment(replace(evidence, trace=as_tokens_only(untraced, evidence), decodes=decodes)).findings
        return Outcome(
            [each.model_copy(update={"message": f"when not traced, {each.message}", "follows": None}) for each in found]
        )
