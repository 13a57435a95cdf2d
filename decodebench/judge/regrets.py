"""Regret: how far, by the reference's scores, each of the target's tokens is from one that it should have chosen."""

import math
from dataclasses import dataclass, replace

from ..rivals.standings import Entry
from ..schema import Tolerance, Trace
from ..schema.paths import replayed_part
from .divergence import Divergence
from .evidence import Evidence

MOST_TIMES_NOISE = 10  # a sound target's worst regret is under 4 times its noise
NEVER_AN_OUTLIER = 1 / 3  # regret below this share of the tolerance for one token


@dataclass(frozen=True)
class Choice:
    result: int  # which of the n best
    step: int  # negative for a detected language
    token: int
    regret: float  # infinite where no score would have allowed the token
    best: int | None = None  # the reference's top token, if it is known


def choices_of(evidence: Evidence, trace: Trace) -> list[Choice] | None:
    """Every token of every result, with its regret. None unless all could be checked against the reference."""
    choices = []
    for result, sequence in enumerate(trace.sequences):
        tokens = replayed_part(sequence, evidence.options)
        if _is_the_references(evidence, trace, tokens):
            choices += [Choice(result, step, token, 0.0) for step, token in enumerate(tokens)]
            continue
        replay = evidence.replay_of(trace, result)
        if replay is None:
            return None
        if replay.language_regret and trace.prefix:
            at = evidence.prompt.index(None)
            choices.append(Choice(result, at - len(trace.prefix), trace.prefix[at], replay.language_regret))
        for step, (token, regret) in enumerate(zip(tokens, replay.regrets, strict=True)):
            top = replay.rows[step].top if replay.rows else []
            if result == 0 and regret == 0 and (better := _better_stop(evidence, token, top)):
                choices.append(Choice(result, step, token, *better))
                continue
            choices.append(
                Choice(result, step, token, math.inf if regret is None else regret, top[0][0] if top else None)
            )
    return choices or None


def _better_stop(evidence: Evidence, token: int, top: list[tuple[int, float]]) -> tuple[float, int] | None:
    """The lead and id of a stop token that would have ended the best beam with a higher score."""
    options, scores = evidence.options, dict(top)
    stops = [each for each in scores if each in options.eos_token_id]
    if token not in options.eos_token_id or options.do_sample or evidence.may_be_any_stop(token) or not stops:
        return None
    lead = scores[stops[0]] - scores.get(token, top[-1][1])
    return (round(lead, 5), stops[0]) if lead > 0 else None


def first_beyond_tolerance(evidence: Evidence, trace: Trace) -> Choice | None:
    return next(
        (each for each in choices_of(evidence, trace) or () if each.regret > evidence.tolerance.worst_regret), None
    )


def leads_of(evidence: Evidence, trace: Trace) -> list[float]:
    """By how much the reference prefers each greedy token to the best other one. Negative where it does not."""
    choices = Entry(trace, evidence.decodes, evidence.prompt, evidence.options).choices
    return [] if choices is None else list(choices.leads.tolist())


def own_worst_regret(noise: float, tolerance: Tolerance) -> float:
    """The regret tolerance for one token, for a target whose own choices show at most this much noise."""
    least = NEVER_AN_OUTLIER * tolerance.worst_regret
    return min(tolerance.worst_regret, max(float(f"{MOST_TIMES_NOISE * noise:.2g}"), least))


def by_regret(evidence: Evidence, divergence: Divergence, *traces: Trace) -> Divergence:
    """The divergence with its margin from the replays, where one row has none: a language, or text against a time."""
    rules, tokens = evidence.long_form, (divergence.expected, divergence.found)
    kinds = {token is not None and rules.is_timestamp(token) for token in tokens} if rules else set()
    if not (divergence.step < 0 or (len(kinds) > 1 and evidence.options.num_beams == 1)):
        return divergence
    choices = [choices_of(evidence, trace) for trace in traces]
    regrets = [each.regret for own in choices for each in own or () if each.step == divergence.step]
    if None in choices or not regrets:
        return divergence
    found = divergence.found
    if found is None and rules:  # EOS is one of the tokens that timestamps can outweigh
        found = next((each.token for each in choices[0] or () if each.step == divergence.step), None)
    return replace(divergence, found=found, margin=min(divergence.margin, max(regrets)))


def _is_the_references(evidence: Evidence, trace: Trace, tokens: list[int]) -> bool:
    reference = evidence.reference
    if reference is None or trace.prefix not in (None, reference.prefix):
        return False
    return any(tokens == replayed_part(each, evidence.options) for each in reference.sequences)
