"""Tokens that the options ban: in what was returned, and in each step's scores.

The rules are written out again here rather than shared with the NumPy decoder, which they also judge.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ..schema import Finding, Options
from ..schema.paths import Tree, through_eos
from .base import Kind
from .evidence import Evidence

CONSTRAINT_VIOLATED = Kind(
    "constraint-violated",
    meaning="A forced, banned or length rule was broken",
    cause="A forced, banned or length rule was not applied, or was undone by a later stage.",
    fix="Check that the option reaches the decoding loop; for a converted file, that it was built with these options.",
)
PENALTY_CONTEXT = Kind(
    "penalty-context",
    meaning="A repetition or n-gram penalty missed the prompt",
    cause="The penalty saw only the generated tokens, so the model is free to repeat its prompt.",
    fix="Give the logits processors the prompt's ids: pass input_ids beside inputs_embeds.",
    stands_alone=True,
    sways_beams=True,
)


def earliest(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.step or 0)[:1]


def violation(message: str, step: int | None, beam: int | None = None, **evidence: Any) -> Finding:
    return CONSTRAINT_VIOLATED.finding(message=message, step=step, beam=beam, evidence=evidence)


def spelled(finding: Finding, evidence: Evidence, *tokens: int) -> Finding:
    """The finding with each token's text added beside its id in the message."""
    message = finding.message
    for token in tokens:
        message = message.replace(f"token {token}", f"token {evidence.spell(token)}", 1)
    return finding.model_copy(update={"message": message})


def missed_prompt(evidence: Evidence, rule: str, what: str, step: int, tokens: list[int]) -> Finding:
    warning = next((text for text in evidence.trace.warnings if rule in text), None)
    missed = set(tokens)
    places = [at for at, token in enumerate(evidence.prompt) if token in missed]
    said = "warned" if warning else "gave no warning"
    return PENALTY_CONTEXT.finding(
        step=step,
        stage=rule,
        evidence={"tokens": tokens, "places": places, "warned": warning is not None, "warning": warning},
        message=f"at step {step} {rule} missed the prompt: {what}; the library {said}",
    )


def banned_output(evidence: Evidence, beam: int, sequence: list[int], from_prompt: bool) -> Iterator[Finding]:
    if evidence.trace.restarted:
        return
    tokens = through_eos(sequence, evidence.options)
    for step, token in enumerate(tokens):
        if finding := _ban(evidence, tokens[:step], token, from_prompt, "was generated", beam):
            yield finding
            return


def left_unmasked(evidence: Evidence, from_prompt: bool) -> Iterator[Finding]:
    for path, row in Tree(evidence.trace).rows.items():
        for token in row.unmasked:
            if finding := _ban(evidence, list(path), token, from_prompt, "was left unmasked", None):
                yield finding
                return


def _ban(
    evidence: Evidence, before: list[int], token: int, from_prompt: bool, what: str, beam: int | None
) -> Finding | None:
    """A finding if `token` is banned here. `from_prompt` selects only the prompt's n-gram bans, or else all others."""
    options, step = evidence.options, len(before)
    prompt = options.searches.penalised([*(evidence.trace.prefix or evidence.prompt)])
    last = step == options.max_new_tokens - 1 and bool(options.forced_eos_token_id)
    first = step == 0 and len(prompt) == 1 and options.forced_bos_token_id is not None
    if first or last:
        return None  # a forced token overrides the bans
    if token in options.eos_token_id and step < options.min_new_tokens:
        rule: str | None = "min_new_tokens"
    elif evidence.may_be_any_stop(token):
        return None
    else:
        rule = _banning_rule(options, prompt, before, token)
    if rule and not from_prompt:
        message = f"at step {step} token {token} {what}, though {rule} bans it"
        return spelled(violation(message, step, beam, token=token, rule=rule), evidence, token)
    if not rule and from_prompt and _repeats(options, [*prompt, *before, token]):
        repeat = f"token {evidence.spell(token)} repeats one of its n-grams and {what}"
        return missed_prompt(evidence, "no_repeat_ngram_size", repeat, step, [token])
    return None


def _banning_rule(options: Options, prompt: Sequence[int | None], before: list[int], token: int) -> str | None:
    sequence, is_eos = [*prompt, *before, token], token in options.eos_token_id
    if token in options.suppress_tokens:
        return "suppress_tokens"
    if token in options.begin_suppress_tokens and len(before) == int(
        len(prompt) == 1 and options.forced_bos_token_id is not None
    ):
        return "begin_suppress_tokens"
    if any(sequence[-len(word) :] == word and not (is_eos and len(word) == 1) for word in options.bad_words_ids):
        return "bad_words_ids"
    return "no_repeat_ngram_size" if _repeats(options, [*before, token]) else None


def _repeats(options: Options, tokens: list[int | None]) -> bool:
    size = options.no_repeat_ngram_size
    if not size:
        return False
    return any(tokens[at : at + size] == tokens[-size:] for at in range(len(tokens) - size))
