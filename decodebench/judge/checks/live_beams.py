"""Beam search that runs out of candidates."""

from ...schema import Finding, Step
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence

BEAM_EXHAUSTED = Kind(
    "beam-exhausted",
    meaning="Beam search ran out of live candidates",
    cause="Too few candidates are kept for this many EOS ids, so too few live beams are left.",
    fix="Keep (1 + EOS ids) × beams candidates at each step, or decode with one EOS id.",
    ends_decoding=True,
    sways_beams=True,
)


@CHECKS.register
class LiveBeams(Check):
    """Enough beams stay alive."""

    name, rank = "live-beams", 20
    kinds = (BEAM_EXHAUSTED,)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome | None:
        options, trace = evidence.options, evidence.trace
        if options.num_beams == 1:
            return None
        counted = [step for step in trace.steps if step.kept is not None and step.index >= 0]
        for step in counted:
            # Running short does no harm if the search is over anyway.
            went_on = step is not trace.steps[-1] or trace.error is not None
            live = (step.kept or 0) - (step.kept_eos or 0)
            if went_on and live < options.num_beams and (step.kept or 0) < _needed(evidence):
                return Outcome([_exhausted(evidence, step, live)], explains_error=step is trace.steps[-1])
        return Outcome([], bool(counted))


def _needed(evidence: Evidence) -> int:
    return max(2, 1 + len(evidence.options.eos_token_id)) * evidence.options.num_beams


def _exhausted(evidence: Evidence, step: Step, live: int) -> Finding:
    beams, ids, trace = evidence.options.num_beams, len(evidence.options.eos_token_id), evidence.trace
    error = trace.error if step is trace.steps[-1] else None
    message = (
        f"at step {step.index} beam search kept {step.kept} candidates, {step.kept_eos} of them EOS, which leaves "
        f"{live} live where {beams} are needed; {ids} EOS ids call for {_needed(evidence)} candidates"
    )
    facts = {"kept": step.kept, "eos": step.kept_eos, "live": live, "needed": beams, "error": error}
    return BEAM_EXHAUSTED.finding(step=step.index, evidence=facts, message=message)
