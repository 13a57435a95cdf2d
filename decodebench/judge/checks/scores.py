"""Scores that differ from the reference's beyond the precision, even where the tokens agree."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, linear_regression, median, quantiles

from ...schema import Conditions, Finding
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..diagnosis import diagnose
from ..drift import RowPair, row_pairs
from ..evidence import Evidence
from ..intervals import surely_above

SCORE_MISMATCH = Kind(
    "score-mismatch",
    meaning="Scores differ from the reference's beyond the precision, though the tokens hold",
    cause="No one step is far off, but together they are further from the reference's than this precision explains.",
    fix="Check the weights' scales, the type of the cache, and the precision that the runtime computes in.",
    last_resort=True,
)
MOST_STRETCH = 0.1  # rounding scatters scores, and does not stretch them all one way
FEWEST_FOR_A_SLOPE = 3
MOST_TIMES_USUAL = 20  # a sound target's worst error is seldom over 10 times its usual one
LATER_STEPS = 2  # later steps may have this many times the error of first steps, which are few and often quieter
NEVER_AN_OUTLIER = 1 / 8  # errors below this share of the tolerance for one step


@dataclass(frozen=True)
class _Error:
    item: str
    window: int
    step: int
    size: float


@CHECKS.register
class Scores(Check):
    """Where its scores can be seen, they are the reference's within the precision."""

    name, rank = "scores", 115
    kinds = (SCORE_MISMATCH,)

    def judge(self, evidence: Evidence) -> Outcome:
        pairs, limit = _pairs(evidence), evidence.tolerance.score_error
        if not pairs:
            return UNOBSERVABLE
        first = next((pair for pair in pairs if pair.error > limit), None)
        if first is None:
            return Outcome([])
        worst = max(pair.error for pair in pairs)
        message = f"at step {first.step} the scores are off by {first.error:.3g}, and by {worst:.3g} at most"
        advice = _if_scaled(pairs) or diagnose(evidence)
        facts = {"error": first.error, "worst_error": worst, "tolerance": limit}
        message += f" (tolerance {limit:g})"
        return Outcome(
            [SCORE_MISMATCH.finding(step=first.step, message=message, evidence=facts, extent=worst, **advice)]
        )

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        every, divergences, slopes = [], [], []
        errors: list[_Error] = []
        for evidence in segments:
            pairs = _pairs(evidence)
            # When sampling, the divergence jumps whenever a token crosses the cut.
            greedy = not evidence.options.do_sample
            every += _divergences(_pairs(evidence.against_checkpoint)) * (greedy and not evidence.sibling)
            if not evidence.faulted:
                divergences += _divergences(pairs) * greedy
                slopes += _slopes(pairs)
                errors += _errors(evidence, pairs)
        limit, findings = conditions.tolerance.kl_divergence, []
        if limit is not None:
            findings = _outlier(errors, conditions, segments) or _on_average(divergences, slopes, limit)
        if not every and not findings:
            return None
        return Outcome(findings, figures={"kl_divergence": fmean(every)} if every else {})


def _pairs(evidence: Evidence) -> list[RowPair]:
    return [*row_pairs(evidence, evidence.trace), *row_pairs(evidence, evidence.decode("forced"))]


def _divergences(pairs: list[RowPair]) -> list[float]:
    return [each for pair in pairs if (each := pair.kl_divergence) is not None]


def _errors(evidence: Evidence, pairs: list[RowPair]) -> list[_Error]:
    """The score error at each step, leaving out rows with a forced token."""
    return [
        _Error(evidence.item, evidence.window, pair.step, pair.error) for pair in pairs if len(pair.expected.top) > 1
    ]


def _outlier(errors: list[_Error], conditions: Conditions, segments: Iterable[Evidence]) -> list[Finding]:
    """Finds a step whose error is far above the usual one, even within tolerance: rounding is alike at each step."""
    alike = [each for each in errors if each.step or not conditions.coarser_cache]
    if len(alike) < 2:
        return []
    # A fault of the cache may spoil all steps but the first, and one of padding all items but the longest.
    firsts = [each.size for each in alike if each.step == 0]
    usual = quantiles([each.size for each in alike], n=10, method="inclusive")[0]
    usual = min(usual, LATER_STEPS * median(firsts)) if firsts else usual
    limit = max(MOST_TIMES_USUAL * usual, NEVER_AN_OUTLIER * conditions.tolerance.score_error)
    first = next((each for each in errors if each.size > limit), None)
    if first is None:
        return []
    evidence = next(each for each in segments if (each.item, each.window) == (first.item, first.window))
    return [
        SCORE_MISMATCH.finding(
            item=first.item,
            window=first.window,
            step=first.step,
            message=f"at step {first.step} the scores are off by {first.size:.3g}, and usually by {usual:.3g}",
            evidence={"error": first.size, "usual_error": usual, "tolerance": limit},
            extent=max(each.size for each in errors),
            **diagnose(evidence.held_to(limit)),
        )
    ]


def _on_average(divergences: list[float], slopes: list[float], limit: float) -> list[Finding]:
    """Finds a steady stretch or KL divergence, which could hide in reduced precision's wide tolerance for one step."""
    if any(surely_above([sign * (each - 1) for each in slopes], MOST_STRETCH, tests=3) for sign in (1, -1)):
        slope = fmean(slopes)
        message = f"the gaps between its scores are {slope:.3g} times the reference's, over {len(slopes)} steps"
        return [SCORE_MISMATCH.finding(message=message, extent=abs(slope - 1), **_scaled_by(slope))]
    if surely_above(divergences, limit, tests=3):
        mean = fmean(divergences)
        message = f"KL divergence is {mean:.3g} a step, over {len(divergences)} steps (tolerance {limit:g})"
        return [SCORE_MISMATCH.finding(message=message, extent=mean)]
    return []


def _slopes(pairs: list[RowPair]) -> list[float]:
    """The regression slope of the target's scores on the reference's, for each row with enough distinct scores."""
    rows = (pair.shared for pair in pairs)
    usable = (row for row in rows if len({ours for ours, _ in row}) >= FEWEST_FOR_A_SLOPE)
    return [linear_regression([ours for ours, _ in row], [theirs for _, theirs in row]).slope for row in usable]


def _if_scaled(pairs: list[RowPair]) -> dict[str, str] | None:
    slopes = _slopes(pairs)
    alike = len(slopes) > 1 and max(slopes) - min(slopes) < abs(fmean(slopes) - 1) / 10
    return _scaled_by(fmean(slopes)) if alike else None


def _scaled_by(slope: float) -> dict[str, str]:
    return {
        "cause": f"Its scores are the reference's multiplied by {slope:.3g}, which changes sampling and beams.",
        "fix": "Look for a temperature, or a scale of the output layer, that is missing or applied twice.",
    }
