"""Ids outside the vocabulary."""

from ...schema.paths import through_eos
from ..base import CHECKS, Check, Kind, Outcome
from ..evidence import Evidence

INVALID_TOKEN = Kind(
    "invalid-token",
    meaning="An id outside the vocabulary",
    cause="An argmax over NaN or an index error produced an id that is no token.",
    fix="Run `decodebench scan` on the file, and check that model and tokenizer belong together.",
)


@CHECKS.register
class Vocabulary(Check):
    """Every id is a token."""

    name, rank = "vocabulary", 40
    kinds = (INVALID_TOKEN,)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome:
        prefix = evidence.trace.prefix or []
        for beam, sequence in enumerate(evidence.trace.sequences):
            for step, token in enumerate([*prefix, *through_eos(sequence, evidence.options)], -len(prefix)):
                if not 0 <= token < evidence.conditions.vocabulary:
                    message = f"step {step} gave id {token}, outside the vocabulary of {evidence.conditions.vocabulary}"
                    return Outcome(
                        [INVALID_TOKEN.finding(step=step, beam=beam, evidence={"token": token}, message=message)],
                        explains_error=True,
                    )
        return Outcome([], bool(evidence.trace.sequences))
