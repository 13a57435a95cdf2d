"""Penalties that miss the prompt or the generated tokens."""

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
from ..regrets import choices_of

MOST_LISTED = 16  # the most unpenalised tokens that a row lists, after the first step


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
        first = earliest(findings)
        missed_the_prompt = any(each.kind == PENALTY_CONTEXT.name for each in first)
        return Outcome(first + list(_partly_penalised(evidence))[:1] if missed_the_prompt else first)


def _unpenalised(evidence: Evidence) -> Iterator[Finding]:
    for path, row in Tree(evidence.trace).rows.items():
        if any(token not in path for token in row.unpenalised):
            yield _missed_the_prompt(evidence, len(path))
            return
        if row.unpenalised:
            yield _passed_over(evidence, len(path), row.unpenalised)
            return


def _missed_the_prompt(evidence: Evidence, step: int) -> Finding:
    """The finding for unpenalised prompt tokens. It lists first the one that changed the output, then the rest."""
    rows = Tree(evidence.trace).rows
    missed = {token for path, row in rows.items() for token in row.unpenalised if token not in path}
    tokens = [token for token in dict.fromkeys(evidence.prompt) if token is not None and token in missed] or [*missed]
    wrong = next(
        (each for each in choices_of(evidence, evidence.trace) or () if each.regret and each.token in missed), None
    )
    if wrong:
        tokens = [wrong.token, *(token for token in tokens if token != wrong.token)]
    what = f"token {evidence.spell(tokens[0])} was not penalised"
    what += f", and so was chosen at step {wrong.step}" if wrong else ""
    return missed_prompt(evidence, "repetition_penalty", what, step, tokens)


def _partly_penalised(evidence: Evidence) -> Iterator[Finding]:
    """Finds a second fault: besides the prompt, the penalty misses some, but not all, generated tokens."""
    for path, row in Tree(evidence.trace).rows.items():
        generated = [token for token in row.unpenalised if token in path]
        if generated and len(row.unpenalised) < MOST_LISTED and set(path) - set(generated):
            yield _passed_over(evidence, len(path), generated)


def _passed_over(evidence: Evidence, step: int, tokens: list[int]) -> Finding:
    message = f"at step {step} repetition_penalty passed over the generated token {tokens[0]}"
    return spelled(violation(message, step, tokens=tokens, unpenalised=True), evidence, tokens[0])
