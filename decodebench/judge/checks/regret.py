"""The target's own tokens, replayed under the reference. Unlike teacher-forcing, this tests search and batching."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

from ...rivals.contest import LEANING, noise_shown_by
from ...schema import Conditions, Finding, Regret, Trace, TwinFigures
from ...schema.paths import ranking_length
from ..base import CHECKS, UNOBSERVABLE, Check, Outcome
from ..diagnosis import diagnose, diagnose_spread
from ..evidence import Evidence
from ..intervals import mean_interval, share_interval, share_of_risk, surely_above
from ..mismatch import TOKEN_MISMATCH, regretted
from ..regrets import choices_of, first_beyond_tolerance, leads_of, own_worst_regret

TOO_NOISY = 1.5  # noise in the gap between two logits; beyond this, hardly any token can be wrong enough to fail
WORSE_SEARCH = {
    "cause": "Each token could have been kept, but the search ends on worse sequences than the reference's does.",
    "fix": "Check the number of beams, how candidates are ranked, the length penalty, and when the search stops.",
}


@CHECKS.register
class SmallRegret(Check):
    """Given the target's tokens so far, the reference scores its next one nearly as high as any."""

    name, rank = "regret", 105
    kinds = (TOKEN_MISMATCH,)

    def judge(self, evidence: Evidence) -> Outcome | None:
        if evidence.options.do_sample:
            return None
        if choices_of(evidence, evidence.trace) is None:
            return UNOBSERVABLE
        wrong = first_beyond_tolerance(evidence, evidence.trace)
        return Outcome([regretted(evidence, wrong, TOKEN_MISMATCH)] if wrong else [])

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        if conditions.options.do_sample:
            return None
        every, of_the_checkpoint = list[float](), list[float]()
        unfaulted: dict[tuple[str, bool], list[float]] = defaultdict(list)  # by item, and whether the call was plain
        shortfalls = []
        for evidence in segments:
            if not evidence.sibling:
                every += _regrets(evidence, evidence.trace, with_banned=True)
                of_the_checkpoint += _regrets(evidence.against_checkpoint, evidence.trace, with_banned=True)
            if not evidence.faulted:
                unfaulted[evidence.item, False] += _regrets(evidence, evidence.trace)
                for plain in evidence.plain_calls("untraced")[:1]:
                    unfaulted[evidence.item, True] += _regrets(evidence, plain)
                shortfalls += _shortfall(evidence)
        if not every:
            return None
        limit, figure = conditions.tolerance.mean_regret, _figure(every)
        findings = _mean_too_high(unfaulted, limit) or _outlier(conditions, segments)
        # A tie at the cut can cost a sound search its winner, so only a steady shortfall counts.
        if not findings and surely_above(shortfalls, limit):
            message = (
                f"its best beams score {fmean(shortfalls):.3g} a token below the reference's (tolerance {limit:g})"
            )
            findings = [TOKEN_MISMATCH.finding(message=message, extent=fmean(shortfalls), **WORSE_SEARCH)]
        figures: dict[str, object] = {"regret": _figure(of_the_checkpoint or every)}
        if noise := conditions.noise:
            held_to = conditions.tolerance.worst_regret
            figures["twin"] = TwinFigures(weights=conditions.weights, noise=noise, tolerance=held_to, regret=figure)
        doubt = None if findings else _doubt(figure, shortfalls, conditions)
        return Outcome(findings, observable=not doubt, notes=(doubt,) if doubt else (), figures=figures)


def _doubt(figure: Regret, shortfalls: list[float], conditions: Conditions) -> str | None:
    """Why a cell without a finding is unobservable rather than passed, or None."""
    tolerance, noise = conditions.tolerance, conditions.noise
    if figure.banned or figure.worst > tolerance.worst_regret:
        return None  # it has a finding of its own
    # One flip within the tolerance can lift a short cell's mean by itself, and raises no doubt.
    if figure.mean - figure.worst / figure.tokens > tolerance.mean_regret:
        told = f"mean regret is {figure.mean:.3g} (tolerance {tolerance.mean_regret:g})"
        return f"{told}, but {figure.tokens} tokens are too few to be sure"
    if noise and (interval := mean_interval(shortfalls, LEANING / 2)) and interval[0] > tolerance.mean_regret:
        told = f"its best beams score {fmean(shortfalls):.2g} a token below the twin's"
        return f"{told}, but {len(shortfalls)} items are too few to be sure"
    if noise and noise.gap > TOO_NOISY:
        advice = "keep more layers in float" if conditions.weights else "give the file that ships as `artifact`"
        return f"rounding alone moves the gap between two tokens by {noise.gap:g}, which could hide a fault; {advice}"
    return None


def _regrets(evidence: Evidence, trace: Trace, with_banned: bool = False) -> list[float]:
    """The regret of each token of the best result. A banned token's is infinite, and is a separate finding."""
    choices = choices_of(evidence, trace) or []
    return [each.regret for each in choices if each.result == 0 and (with_banned or each.regret < math.inf)]


def _figure(regrets: list[float]) -> Regret:
    finite = [each for each in regrets if each < math.inf]
    agreeing, interval = regrets.count(0), mean_interval(finite)
    return Regret(
        tokens=len(regrets),
        top1=agreeing / len(regrets),
        top1_interval=share_interval(agreeing, len(regrets)),
        mean=fmean(finite or [0]),
        mean_interval=interval and (max(0.0, interval[0]), interval[1]),
        worst=max(finite, default=0),
        banned=len(regrets) - len(finite),
    )


def _mean_too_high(regrets: dict[tuple[str, bool], list[float]], limit: float) -> list[Finding]:
    """Tests mean regret over the cell and over each item, since one long, easy item could hide the others."""
    groups: list[tuple[str | None, list[float], int]] = [
        (item, own, 2 * share_of_risk(place)) for place, ((item, _), own) in enumerate(regrets.items())
    ]
    for plain in (False, True):
        groups.insert(0, (None, [each for key, own in regrets.items() if key[1] == plain for each in own], 4))
    for item, own, tests in groups:
        if surely_above(own, limit, tests):
            message = f"mean regret is {fmean(own):.3g} over {len(own)} tokens (tolerance {limit:g})"
            facts = {"mean_regret": fmean(own), "tokens": len(own), "tolerance": limit}
            advice = diagnose_spread(fmean(own) / limit)
            return [TOKEN_MISMATCH.finding(item=item, message=message, evidence=facts, extent=fmean(own), **advice)]
    return []


def _outlier(conditions: Conditions, segments: Iterable[Evidence]) -> list[Finding]:
    """Finds tokens with more regret than the noise shown by the target's own close choices can explain."""
    if conditions.options.num_beams > 1 or not conditions.tolerance.reduced:
        return []
    by_way: dict[str, list[float]] = defaultdict(list)
    for evidence in segments:
        for way, traces in _decodes(evidence).items():
            by_way[way] += [lead for trace in traces[:1] for lead in leads_of(evidence, trace)]
    noise = min(noise_shown_by(each)[1] for each in by_way.values())
    limit = own_worst_regret(noise, conditions.tolerance)
    return [finding for each in segments if not each.faulted for finding in _beyond_noise(each.held_to(limit), noise)]


def _beyond_noise(evidence: Evidence, noise: float) -> list[Finding]:
    """A finding for the first token beyond tolerance, from the first of the segment's decodes that has one."""
    for way, traces in _decodes(evidence).items():
        for trace in traces:
            if wrong := first_beyond_tolerance(evidence, trace):
                finding = regretted(replace(evidence, trace=trace), wrong, TOKEN_MISMATCH)
                message = f"{way}{finding.message}; its other choices show noise of {noise:.2g} at most"
                place = {"item": evidence.item, "window": evidence.window, "output": trace.sequences}
                return [finding.model_copy(update=place | {"message": message} | diagnose(evidence))]
    return []


def _decodes(evidence: Evidence) -> dict[str, list[Trace]]:
    """The target's decodes, keyed by the prefix for messages about them."""
    return {
        "": [evidence.trace],
        "when not traced, ": evidence.plain_calls("untraced"),
        "decoded alone, ": evidence.decodes.get("alone", []),
        "fed ids, ": evidence.decodes.get("by-ids", []),
        "without its idle options, ": evidence.decodes.get("without-idle", []),
    }


def _shortfall(evidence: Evidence) -> list[float]:
    """How far the target's best beam scores below the reference's, per token, under the reference. Empty if unknown."""
    trace, reference, penalty = evidence.trace, evidence.reference, evidence.options.length_penalty
    if not (reference and reference.sequences and trace.sequences):
        return []
    ours, theirs = evidence.replay_of(reference), evidence.replay_of(trace)
    if not (ours and ours.totals and theirs and theirs.totals):
        return []
    our_divisor, divisor = (ranking_length(each.tokens, evidence.options) ** penalty for each in (ours, theirs))
    return [(max(ours.totals) / our_divisor - max(theirs.totals) / divisor) * divisor / len(theirs.tokens)]
