"""Compares the features from the target's own front end with the checkpoint's."""

import math

from ...schema import FeatureFit
from ...schema.paths import best
from ..accuracy import token_errors
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence

FEATURE_MISMATCH = Kind(
    "feature-mismatch",
    meaning="The target's own front end does not give the checkpoint's features",
    cause="The front end does not compute the features that the model was trained on.",
    fix="Compare each stage with the checkpoint's WhisperFeatureExtractor: window, power, filters, logarithm, clamp.",
    spoils_scores=True,
    sways_beams=True,
)
# Known mistakes, most specific first, each with the largest share of the difference that it may leave unexplained.
SLIPS = {"clamp": 0.1, "padding": 0.1, "scale": 0.1, "logarithm": 0.1, "shift": 0.6, "rate": 0.25, "mel-filters": 0.1}
FIXES = {
    "clamp": "Raise every value to the loudest one minus 8, before adding 4 and dividing by 4.",
    "padding": "Pad the audio with zeros to a whole window, or the finished features with zeros.",
    "scale": "Take samples from −1 to 1, leave the transform unnormalised, and end with (x + 4) / 4.",
    "logarithm": "Take log10 of the power, which is the squared magnitude, and end with (x + 4) / 4.",
    "shift": "Centre the frames: pad half a window by reflection at each end, and drop the last frame.",
    "rate": "Resample to the checkpoint's rate exactly once, and keep its hop length.",
    "mel-filters": "Use Slaney's mel scale and normalisation, from 0 Hz to half of the checkpoint's sample rate.",
}
KNOWN_SLOPES = {math.log(10): "a natural logarithm", math.log2(10): "a logarithm to base 2", 10.0: "decibels"}
KNOWN_SLOPES |= {0.5: "the magnitude in place of the power", 4.0: "no division by 4"}


@CHECKS.register
class FrontEnd(Check):
    """The target's own front end gives the checkpoint's features."""

    name, rank = "front-end", 5
    kinds = (FEATURE_MISMATCH,)
    needs_tokens = False

    def judge(self, evidence: Evidence) -> Outcome | None:
        fit = evidence.front_end
        if fit is None:
            return None
        if fit.unseen:
            return Outcome([], observable=False, notes=(fit.unseen,))
        if fit.agrees:
            return Outcome([])
        if fit.problem:
            message = f"{fit.problem}; the checkpoint's features were decoded in its place"
            return Outcome([FEATURE_MISMATCH.finding(message=message)])
        slip = next((name for name, most in SLIPS.items() if fit.left_over.get(name, 1) <= most), None)
        message = f"its features are off by {fit.error:.3g} on average: {_how(slip, fit)}{_effect(evidence)}"
        facts = {"slip": slip, "size": fit.sizes.get(slip or ""), "error": fit.error}
        advice = {"fix": FIXES[slip]} if slip else {}
        return Outcome([FEATURE_MISMATCH.finding(message=message, evidence=facts, extent=fit.error, **advice)])


def _how(slip: str | None, fit: FeatureFit) -> str:
    size = fit.sizes.get(slip or "", 0.0)
    known = next((f", as with {name}" for slope, name in KNOWN_SLOPES.items() if abs(size / slope - 1) < 0.05), "")
    descriptions = {
        "clamp": f"quiet values are not clamped, and go down to {size:.2f}",
        "padding": f"the padding after the clip is {size:.2f}, and neither 0 nor that of silence",
        "scale": f"the scale is off, by {40 * size:+.1f} dB throughout",
        "logarithm": f"the logarithm is another, which stretches them {size:.2f} times{known}",
        "shift": f"they are shifted in time, by {10 * size:+g} ms",
        "rate": f"the speech lasts {size:.2f} times as long, as audio at the wrong sample rate does",
        "mel-filters": "they rise and fall at the right times but in other bins, so the mel filters differ, "
        "as with HTK's scale or filters made for another sample rate",
    }
    return descriptions.get(slip or "", "no one known slip explains it")


def _effect(evidence: Evidence) -> str:
    if evidence.conditions.by_text or evidence.reference is None or not evidence.trace.sequences:
        return ""
    expected = best(evidence.reference, evidence.options)
    errors = token_errors(expected, best(evidence.trace, evidence.options))
    if not errors:
        return "; on this clip the tokens are still the reference's"
    return f"; with them, {min(errors, len(expected))} of the reference's {len(expected)} tokens change"
