"""Penalties that pass over the prompt, or over generated tokens."""

from collections.abc import Iterator

from ...schema import Finding
from ...schema.paths import Tree
from ..bans import (
    CONSTRAINT_VIOLATED,
    PENALTY_CONTEXT,
    banned_output,
    earliest,
    left_unmasked,
    missed_prompt,
    spelled,
    violation,
)
from ..base import CHECKS, UNOBSERVABLE, Check, Outcome
from ..evidence import Evidence


@CHECKS.register
class Penalties(Check):
    """Repetition and n-gram penalties see the whole context."""

    name, rank = "penalties", 30
    kinds = (PENALTY_CONTEXT, CONSTRAINT_VIOLATED)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome | None:
        options, trace = evidence.options, evidence.trace
        if options.repetition_penalty == 1.0 and not options.no_repeat_ngram_size:
            return None
        findings = [*_unpenalised(evidence), *left_unmasked(evidence, from_prompt=True)]
        for beam, sequence in enumerate(trace.sequences):
            findings += banned_output(evidence, beam, sequence, from_prompt=True)
        if not findings and not trace.steps and (options.repetition_penalty != 1.0 or not trace.sequences):
            return UNOBSERVABLE
        return Outcome(earliest(findings))


def _unpenalised(evidence: Evidence) -> Iterator[Finding]:
    for path, row in Tree(evidence.trace).rows.items():
        if of_prompt := [token for token in row.unpenalised if token not in path]:
            what = f"token {evidence.spell(of_prompt[0])} was not penalised"
            yield missed_prompt(evidence, "repetition_penalty", what, len(path), of_prompt)
            return
        if row.unpenalised:
            message = f"at step {len(path)} repetition_penalty passed over the generated token {row.unpenalised[0]}"
            yield spelled(violation(message, len(path), tokens=row.unpenalised), evidence, row.unpenalised[0])
            return
