"""The time of each token, which Whisper reads from its cross-attention. Words' times are made of these."""

from itertools import pairwise
from statistics import median

from ...schema import Finding, Trace
from ...schema.paths import best, first_difference
from ..base import CHECKS, UNOBSERVABLE, Check, Outcome
from ..evidence import Evidence
from .timestamps import BAD_TIMESTAMPS, OVERHANG_S

# The alignment is a cheapest path, so rounding can move a few tokens far.
NEAR_S, MOST_FAR_SHARE = 0.1, 0.3
FEWEST_TOKENS = 5
ADVICE = {
    "cause": "The tokens are right, so the fault is in how they are aligned with the audio.",
    "fix": "Check the alignment heads, the count of frames that hold audio, and each window's offset.",
}


@CHECKS.register
class TokenTimes(Check):
    """Tokens' times are in order, inside the audio, and close to the reference's."""

    name, rank = "token-times", 505
    kinds = (BAD_TIMESTAMPS,)

    def judge(self, evidence: Evidence) -> Outcome | None:
        trace: Trace | None = evidence.trace
        reference = evidence.reference
        if evidence.long_form:
            trace, reference = evidence.decode("clip"), evidence.decode("clip-reference")
        if not evidence.conditions.token_times or trace is None:
            return None
        if trace.token_times is None:
            return Outcome([], observable=False, notes=("the target gave no times for its tokens",))
        tokens, times = best(trace, evidence.options), trace.token_times
        if len(times) < len(tokens):
            return Outcome([_finding(f"{len(tokens)} tokens come with only {len(times)} times")])
        if not (reference and reference.token_times):
            return UNOBSERVABLE
        shared = first_difference(tokens, best(reference, evidence.options))
        problem = _problem(evidence, times[: len(tokens)], reference.token_times, shared)
        return Outcome([_finding(problem)] if problem else [], observable=shared >= FEWEST_TOKENS)


def _problem(evidence: Evidence, times: list[float], expected: list[float], shared: int) -> str | None:
    """Describes wrong token times. Windows overlap, so the reference's too may step back or run past the end."""
    end = (evidence.clip_s or 0) - (evidence.start_s or 0)
    if _step_back(times) > _step_back(expected) + OVERHANG_S:
        return f"the tokens' times go back by {_step_back(times):.2f} s"
    if times and (min(times) < 0 or max(times) > max(end, *expected) + OVERHANG_S):
        return f"the tokens' times run from {min(times):.2f} to {max(times):.2f} s, outside the audio"
    shifts = [own - other for own, other in zip(times[:shared], expected, strict=False)]
    far = [each for each in shifts if abs(each) > NEAR_S]
    if len(shifts) >= FEWEST_TOKENS and len(far) > MOST_FAR_SHARE * len(shifts):
        return f"{len(far)} of {len(shifts)} tokens have other times than in the reference, by {median(far):+.2f} s"
    return None


def _step_back(times: list[float]) -> float:
    return max((earlier - later for earlier, later in pairwise(times)), default=0.0)


def _finding(message: str) -> Finding:
    return BAD_TIMESTAMPS.finding(message=message, **ADVICE)
