"""The language that Whisper detects."""

from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..evidence import Evidence
from ..regrets import choices_of

LANGUAGE_MISMATCH = Kind(
    "language-mismatch",
    meaning="Another language was detected than the reference's",
    cause="The language comes from the scores after the start token alone, and those are wrong or were not used.",
    fix="Check that no language is baked in or left from the last call, and that no prompt precedes the detection.",
)


@CHECKS.register
class Language(Check):
    """A detected language is the reference's, or tied with it."""

    name, rank = "language", 112
    kinds = (LANGUAGE_MISMATCH,)

    def judge(self, evidence: Evidence) -> Outcome | None:
        if None not in evidence.prompt:
            return None
        trace, reference, choices = evidence.trace, evidence.reference, choices_of(evidence, evidence.trace)
        if trace.prefix is None or choices is None:
            return UNOBSERVABLE
        limit = evidence.tolerance.worst_regret
        choice = next((each for each in choices if each.step < 0 and each.regret > limit), None)
        if choice is None:
            return Outcome([])
        expected = reference.prefix[choice.step] if reference and reference.prefix else None
        better = "its best" if expected is None else evidence.spell(expected)
        message = f"it detects {evidence.spell(choice.token)}, which the reference scores {choice.regret:.3g} below "
        facts = {"expected": expected, "found": choice.token, "margin": choice.regret}
        message += f"{better} (tolerance {limit:g})"
        return Outcome([LANGUAGE_MISMATCH.finding(step=choice.step, message=message, evidence=facts)])
