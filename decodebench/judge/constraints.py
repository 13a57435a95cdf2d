"""Forced, banned and length rules, and penalties: on the tokens returned, and on each step's scores.

The rules are written out again here rather than shared with the NumPy decoder, which they also judge.
"""

from collections.abc import Iterator
from typing import Any

from ..schema import Finding
from ..suite.options import Rules
from .evidence import UNOBSERVABLE, Evidence, Outcome, Tree, content, through_eos


def check_constraints(evidence: Evidence) -> Outcome:
    trace = evidence.trace
    findings = [*_prefix(evidence), *_count(evidence)]
    for beam, sequence in enumerate(trace.sequences):
        findings += [*_length(evidence, beam, sequence), *_bans(evidence, beam, sequence, from_prompt=False)]
    findings += _unmasked(evidence, from_prompt=False)
    return Outcome(_earliest(findings), bool(trace.sequences))


def check_penalties(evidence: Evidence) -> Outcome | None:
    rules, trace = evidence.rules, evidence.trace
    if rules.repetition_penalty == 1.0 and not rules.no_repeat_ngram_size:
        return None
    findings = [*_unpenalised(evidence), *_unmasked(evidence, from_prompt=True)]
    for beam, sequence in enumerate(trace.sequences):
        findings += _bans(evidence, beam, sequence, from_prompt=True)
    if not findings and not trace.steps and (rules.repetition_penalty != 1.0 or not trace.sequences):
        return UNOBSERVABLE
    return Outcome(_earliest(findings))


def _earliest(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.step or 0)[:1]


def _violation(message: str, step: int | None, beam: int | None = None, **evidence: Any) -> Finding:
    return Finding(kind="constraint-violated", message=message, step=step, beam=beam, evidence=evidence)


def _missed_prompt(evidence: Evidence, rule: str, what: str, step: int, tokens: list[int]) -> Finding:
    warning = next((text for text in evidence.trace.warnings if rule in text), None)
    said = "warned" if warning else "gave no warning"
    return Finding(
        kind="penalty-context",
        step=step,
        stage=rule,
        evidence={"tokens": tokens, "warned": warning is not None, "warning": warning},
        message=f"at step {step} {rule} missed the prompt: {what}; the library {said}",
    )


def _prefix(evidence: Evidence) -> Iterator[Finding]:
    prefix, wanted = evidence.trace.prefix, evidence.prompt
    if not evidence.whisper or prefix is None:
        return
    for position, token in enumerate(wanted):
        found = prefix[position] if position < len(prefix) else None
        if found != token and not (token is None and found in evidence.language_ids):
            baked = evidence.trace.baked_limit is not None and {found, token} <= evidence.language_ids
            spelled = [
                evidence.trace.pieces.get(each, str(each)) if each is not None else "a language"
                for each in (token, found)
            ]
            message = f"at position {position} the forced token should be {spelled[0]}, and is {spelled[1]}"
            message += ": the file has another language baked in" * baked
            yield _violation(message, position - len(wanted), expected=wanted, found=prefix)
            return


def _count(evidence: Evidence) -> Iterator[Finding]:
    found, wanted = len(evidence.trace.sequences), evidence.rules.num_return_sequences
    if found != wanted and not evidence.trace.error:
        yield _violation(f"{found} sequences came back, where {wanted} were asked for", None, returned=found)


def _length(evidence: Evidence, beam: int, sequence: list[int]) -> Iterator[Finding]:
    rules, trace = evidence.rules, evidence.trace
    ended, tokens = through_eos(sequence, rules), content(sequence, rules)
    has_eos, most = len(ended) > len(tokens), rules.max_new_tokens
    baked = f"; the file has a limit of {trace.baked_limit} baked in" if trace.baked_limit not in (None, most) else ""
    if len(tokens) > most and not trace.restarted:
        yield _violation(
            f"{len(tokens)} tokens came back, over max_new_tokens = {most}{baked}", most, beam, length=len(tokens)
        )
    if not has_eos and len(tokens) < most and not evidence.other_options:
        message = (
            f"the output stops after {len(tokens)} tokens, without EOS and short of max_new_tokens = {most}{baked}"
        )
        yield _violation(message, len(tokens), beam, length=len(tokens))
    if rules.forced_eos_token_id and len(ended) == most and ended[-1] not in rules.forced_eos_token_id:
        yield _violation(f"the last token is {ended[-1]}, not the forced EOS", most - 1, beam, token=ended[-1])
    if (
        rules.forced_bos_token_id is not None
        and len(evidence.prompt) == 1
        and ended[:1] != [rules.forced_bos_token_id]
        and most > 1
    ):
        yield _violation(f"the first token is not the forced {rules.forced_bos_token_id}", 0, beam, tokens=ended[:1])
    # Converted files fill what follows EOS with zeros.
    if stray := [
        token for token in sequence[len(ended) :] if token not in (rules.pad_token_id, 0, *rules.eos_token_id)
    ]:
        yield _violation(f"decoding went on after EOS at step {len(tokens)}", len(ended), beam, tokens=stray[:16])


def _bans(evidence: Evidence, beam: int, sequence: list[int], from_prompt: bool) -> Iterator[Finding]:
    if evidence.trace.restarted:
        return
    tokens = through_eos(sequence, evidence.rules)
    for step, token in enumerate(tokens):
        if finding := _ban(evidence, tokens[:step], token, from_prompt, "was generated", beam):
            yield finding
            return


def _unmasked(evidence: Evidence, from_prompt: bool) -> Iterator[Finding]:
    for path, row in Tree(evidence.trace).rows.items():
        for token in row.unmasked:
            if finding := _ban(evidence, list(path), token, from_prompt, "was left unmasked", None):
                yield finding
                return


def _ban(
    evidence: Evidence, before: list[int], token: int, from_prompt: bool, what: str, beam: int | None
) -> Finding | None:
    """`from_prompt` picks the n-gram bans that only the prompt gives rise to; otherwise all the other bans."""
    rules, step = evidence.rules, len(before)
    prompt = evidence.trace.prefix or evidence.prompt
    last = step == rules.max_new_tokens - 1 and bool(rules.forced_eos_token_id)
    first = step == 0 and len(prompt) == 1 and rules.forced_bos_token_id is not None
    if first or last:
        return None  # a forced token overrides the bans
    rule = _banning_rule(rules, prompt, before, token)
    if rule and not from_prompt:
        return _violation(
            f"at step {step} token {token} {what}, though {rule} bans it", step, beam, token=token, rule=rule
        )
    if not rule and from_prompt and _repeats(rules, [*prompt, *before, token]):
        return _missed_prompt(
            evidence, "no_repeat_ngram_size", f"token {token} repeats one of its n-grams and {what}", step, [token]
        )
    return None


def _banning_rule(rules: Rules, prompt: list[int], before: list[int], token: int) -> str | None:
    sequence, is_eos = [*prompt, *before, token], token in rules.eos_token_id
    if is_eos and len(before) < rules.min_new_tokens:
        return "min_new_tokens"
    if is_eos and len(rules.eos_token_id) > 1:
        return None  # the EOS id returned need not be the one that was chosen
    if token in rules.suppress_tokens:
        return "suppress_tokens"
    if token in rules.begin_suppress_tokens and len(before) == int(
        len(prompt) == 1 and rules.forced_bos_token_id is not None
    ):
        return "begin_suppress_tokens"
    if any(sequence[-len(word) :] == word and not (is_eos and len(word) == 1) for word in rules.bad_words_ids):
        return "bad_words_ids"
    return "no_repeat_ngram_size" if _repeats(rules, [*before, token]) else None


def _repeats(rules: Rules, tokens: list[int]) -> bool:
    size = rules.no_repeat_ngram_size
    if not size or (tokens[-1] in rules.eos_token_id and len(rules.eos_token_id) > 1):
        return False
    return any(tokens[at : at + size] == tokens[-size:] for at in range(len(tokens) - size))


def _unpenalised(evidence: Evidence) -> Iterator[Finding]:
    for path, row in Tree(evidence.trace).rows.items():
        if of_prompt := [token for token in row.unpenalised if token not in path]:
            yield _missed_prompt(
                evidence, "repetition_penalty", f"token {of_prompt[0]} was not penalised", len(path), of_prompt
            )
            return
        if row.unpenalised:
            message = f"at step {len(path)} repetition_penalty passed over the generated token {row.unpenalised[0]}"
            yield _violation(message, len(path), tokens=row.unpenalised)
            return
