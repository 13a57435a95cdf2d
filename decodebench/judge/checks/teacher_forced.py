"""The target's scores along the reference's tokens."""

from ..base import CHECKS, UNOBSERVABLE, Check, Outcome
from ..divergence import Divergence
from ..evidence import Evidence
from ..figures import teacher_forced
from ..mismatch import TOKEN_MISMATCH, mismatch


@CHECKS.register
class TeacherForced(Check):
    """Given the reference's tokens so far, the target ranks the same token first."""

    name, rank = "teacher-forced", 110
    kinds = (TOKEN_MISMATCH,)

    def judge(self, evidence: Evidence) -> Outcome | None:
        if evidence.options.do_sample:
            return None
        if evidence.reference is None:
            return UNOBSERVABLE
        if (decode := evidence.decode("forced")) and decode.error:
            return Outcome([], observable=False, notes=(f"the target could not be teacher-forced: {decode.error}",))
        forced = teacher_forced(evidence)
        if forced is None and evidence.trace.width is not None:
            return None  # a long-form loop cannot be teacher-forced, but its scores were compared with the replay's
        prefix = (decode or evidence.trace).prefix
        if forced is None or (None in evidence.prompt and prefix not in (None, evidence.reference.prefix)):
            return UNOBSERVABLE
        for step, (margin, (expected, found)) in enumerate(zip(forced.margins, forced.choices, strict=True)):
            if evidence.margin is not None and expected != found and margin > evidence.margin:
                divergence = Divergence(step, 0, expected, found, margin)
                finding = mismatch(evidence, evidence.reference, divergence, TOKEN_MISMATCH, "the reference")
                return Outcome([finding.model_copy(update={"message": f"teacher-forced, {finding.message}"})])
        return Outcome([])
