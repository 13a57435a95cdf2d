"""Tests sampled tokens against the distribution that each should have come from.

The test is a bet. backends/rivals.py gives the likelihood of each draw under samplers that are wrong in some way, over
that under the right one. For a sound sampler the mean of those ratios has an expectation of 1, however many tokens are
drawn and whenever drawing stops. So it reaches 1 / risk with a chance of at most that risk.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from ...rivals.choices import Choices
from ...rivals.contest import FALSE_ALARMS, noise_shown_by, wins_at
from ...rivals.table import Rival
from ...schema import Conditions, Draws, Finding, Replay, Tolerance
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..evidence import Evidence
from ..intervals import share_of_risk, surely_above
from ..regrets import choices_of, first_beyond_tolerance, own_worst_regret

SAMPLING_MISMATCH = Kind(
    "sampling-mismatch",
    meaning="Sampled tokens do not come from the distribution that the options give",
    cause="A token was drawn that the options rule out: top-k, top-p or another cut is missing or too wide, "
    "or the scores that it was drawn from are wrong.",
    fix="Check that the options reach the sampler in this order: penalties, temperature, top-k, top-p. "
    "A greedy workload on the same target shows whether the scores are right.",
)
RISK = 0.8 * FALSE_ALARMS  # the rest is for each item alone, for repeats and for the edge of the cut
ITEM_RISK = 0.1 * FALSE_ALARMS
REPEAT_RISK = 1e-8
LEAST_CHANCE = 1e-3  # so that no one item settles a bet on repeats
NINE_IN_TEN = 1.28  # standard deviations
WIDEST_USEFUL = 1.0  # a test that would miss twice the temperature has seen nothing
TYPICAL_SHARE = 0.2  # the share of the KL tolerance that a sound target typically uses
# Tolerances as multiples of the target's own noise squared. Sound targets stay under a third of each.
OWN_MEAN_REGRET, OWN_KL_DIVERGENCE = 2.0, 2.5
LEAST_SHARE = 0.1  # those two never fall below this share of the precision's usual tolerances
ONE_SEED = {
    "cause": "The best token is always taken, the seed is ignored, or the results are copies of one.",
    "fix": "Check that do_sample and the seed reach the sampler, and that each row draws for itself.",
}


@dataclass
class _Series:
    """Draws that are independent of each other."""

    item: str | None = None  # if all are one item's
    tokens: int = 0
    information: float = 0.0
    ratios: dict[tuple[str, float], float] = field(default_factory=lambda: defaultdict(float))  # logarithms

    def add(self, replay: Replay) -> None:
        self.tokens += len(replay.tokens)
        self.information += replay.information
        for way, sizes in replay.rivals.items():
            for size, ratio in sizes.items():
                self.ratios[way, size] += ratio


@CHECKS.register
class Sampling(Check):
    """Every sampled token is one that the options allow, and together they are as likely as they should be."""

    name, rank = "sampling", 108
    kinds = (SAMPLING_MISMATCH,)

    def judge(self, evidence: Evidence) -> Outcome | None:
        if not evidence.options.do_sample:
            return None
        if choices_of(evidence, evidence.trace) is None:
            return UNOBSERVABLE
        return Outcome(_outside_the_cut(evidence) or _repeated(evidence))

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        if not conditions.options.do_sample:
            return None
        conditions = _held_to_its_noise(conditions, segments)
        # A loop may fairly give the rows of a batch one stream of random numbers, so each row is a series of its own.
        by_row: dict[int, _Series] = defaultdict(_Series)
        by_item: dict[str, _Series] = {}
        pushes: list[float] = []
        again: dict[int, list[tuple[Replay, bool]]] = defaultdict(list)  # by row
        faulted = False
        for evidence in segments:
            faulted |= evidence.faulted
            again[evidence.row] += [] if evidence.faulted else _first_and_its_repeat(evidence)
            for replay in [] if evidence.faulted else _redraws(evidence):
                by_row[evidence.row].add(replay)
                if evidence.window == 0:  # an item's windows may share a batch
                    by_item.setdefault(evidence.item, _Series(evidence.item)).add(replay)
                pushes += [each for each in replay.regrets if each is not None]
        series = [each for each in by_row.values() if each.ratios]
        draws = Draws(tokens=len(pushes), visible_temperature_error=_visible_error(series, conditions))
        findings = (
            _same_each_call(list(again.values()), conditions)
            or _lost_bet(series, conditions, RISK)
            or _lost_on_one_item(list(by_item.values()), conditions)
            or _too_much_outside(pushes, conditions.tolerance)
        )
        seen = (draws.visible_temperature_error or math.inf) <= WIDEST_USEFUL
        notes = () if seen or findings or faulted else (_why_unseen(conditions, draws),)
        return Outcome(findings, observable=seen, notes=notes, figures={"draws": draws})


def _held_to_its_noise(conditions: Conditions, segments: Iterable[Evidence]) -> Conditions:
    """Tightens the tolerances to the noise in the target's greedy decodes, as the usual ones allow for more."""
    usual = conditions.tolerance
    if usual.kl_divergence is None or conditions.other_options:  # other cuts, such as typical_p's, may jump
        return conditions
    replays = (replay for each in segments for trace in each.decodes.get("greedy", ()) for replay in trace.replays)
    _, noise = noise_shown_by(
        [lead for each in replays for lead in Choices.of(each.tokens, each.rows, each.regrets).leads]
    )

    def narrowed(limit: float, squares: float) -> float:
        return min(limit, max(squares * noise**2, LEAST_SHARE * limit))

    own = {
        "worst_regret": own_worst_regret(noise, usual),
        "mean_regret": narrowed(usual.mean_regret, OWN_MEAN_REGRET),
        "kl_divergence": narrowed(usual.kl_divergence, OWN_KL_DIVERGENCE),
    }
    return conditions.model_copy(update={"tolerance": usual.model_copy(update=own)})


def _redraws(evidence: Evidence) -> list[Replay]:
    # Text does not show which of its tokenisations was drawn.
    calls = [each for each in evidence.plain_calls("redrawn") if not each.from_text]
    replays = (evidence.replay_of(call, result) for call in calls for result in range(len(call.sequences)))
    return [replay for replay in replays if replay]


def _outside_the_cut(evidence: Evidence) -> list[Finding]:
    wrong = first_beyond_tolerance(evidence, evidence.trace)
    if wrong is None:
        return []
    message = f"at step {wrong.step} token {evidence.spell(wrong.token)} was drawn, which the options rule out"
    push = wrong.regret if math.isfinite(wrong.regret) else None
    if push is not None:
        message += f" by {push:.3g} in the logits (tolerance {evidence.tolerance.worst_regret:g})"
    facts = {"found": wrong.token, "margin": push}
    return [SAMPLING_MISMATCH.finding(step=wrong.step, message=message, evidence=facts)]


def _repeated(evidence: Evidence) -> list[Finding]:
    """A finding if one sequence recurs among the draws, though it is too unlikely to be drawn twice."""
    replays = _redraws(evidence)
    counts = Counter(tuple(replay.tokens) for replay in replays)
    for replay in replays:
        count = counts[tuple(replay.tokens)]
        log_chance = _log_chance(replay, evidence.conditions)
        if count > 1 and math.log(math.comb(len(replays), count)) + (count - 1) * log_chance < math.log(REPEAT_RISK):
            return [
                SAMPLING_MISMATCH.finding(
                    message=f"{count} of {len(replays)} draws are the same sequence, whose chance is "
                    f"{math.exp(replay.log_probability):.2g}",
                    output=[replay.tokens],
                    **ONE_SEED,
                )
            ]
    return []


def _log_chance(replay: Replay, conditions: Conditions) -> float:
    """The sequence's log-probability, plus slack because reduced precision may make it somewhat likelier."""
    slack = len(replay.tokens) * conditions.tolerance.mean_regret / conditions.options.temperature
    return replay.log_probability + slack


def _first_and_its_repeat(evidence: Evidence) -> list[tuple[Replay, bool]]:
    """The item's first draw, and whether the next call, with another seed, repeated it. Empty if unknown."""
    redraws = _redraws(evidence)
    # A record is its own first draw.
    first = evidence.replay_of(evidence.trace) if redraws and not evidence.conditions.recorded else None
    return [(first, first.tokens == redraws[0].tokens)] if first and not any(first.regrets) else []


def _same_each_call(rows: list[list[tuple[Replay, bool]]], conditions: Conditions) -> list[Finding]:
    """Finds draws that repeat under another seed. Counted over all items, as each may have only one further draw.

    The rival repeats itself half the time. Its likelihood ratio is a bet, as the others' are.
    """

    def gain(first: Replay, repeated: bool) -> float:
        chance = math.exp(min(0.0, _log_chance(first, conditions)))
        return math.log((1 + repeated / max(chance, LEAST_CHANCE)) / 2)

    for row in rows:
        if sum(gain(*each) for each in row) > -math.log(REPEAT_RISK):
            count = sum(repeated for _, repeated in row)
            message = f"for {count} of {len(row)} items, two draws with different seeds are the same sequence"
            return [SAMPLING_MISMATCH.finding(message=message, extent=count / len(row), **ONE_SEED)]
    return []


def _allowance(conditions: Conditions) -> float:
    """The log-likelihood per token that a rival can gain from rounding noise alone."""
    return TYPICAL_SHARE * (conditions.tolerance.kl_divergence or 0.0) / min(1.0, conditions.options.temperature) ** 2


def _lost_bet(series: list[_Series], conditions: Conditions, risk: float) -> list[Finding]:
    gains = [ratio - each.tokens * _allowance(conditions) for each in series for ratio in each.ratios.values()]
    if not gains or not wins_at(risk, gains, len(gains)):
        return []
    worst = max(series, key=lambda each: max(each.ratios.values(), default=0.0))
    (way, size), gain = max(worst.ratios.items(), key=lambda rival: rival[1])
    rival = Rival(way, size)
    return [
        SAMPLING_MISMATCH.finding(
            item=worst.item,
            message=f"over {worst.tokens} drawn tokens, the draws fit {rival}",
            evidence={
                "rival": way,
                "size": size,
                "area": rival.story.area,
                "log_likelihood_ratio": gain,
                "tokens": worst.tokens,
            },
            extent=gain / worst.tokens,
            cause=f"Every token is one that the options allow, but their odds are those of {rival}.",
            fix=rival.story.fix,
        )
    ]


def _lost_on_one_item(series: list[_Series], conditions: Conditions) -> list[Finding]:
    lost = (_lost_bet([each], conditions, ITEM_RISK / share_of_risk(place)) for place, each in enumerate(series))
    return next(filter(None, lost), [])


def _too_much_outside(pushes: list[float], tolerance: Tolerance) -> list[Finding]:
    """Finds draws too far or too often outside the cut. Rounding moves its edge only slightly and occasionally."""
    if (worst := max(pushes, default=0.0)) > tolerance.worst_regret:
        message = f"a drawn token lies {worst:.3g} outside the cut (tolerance {tolerance.worst_regret:.3g})"
        return [SAMPLING_MISMATCH.finding(message=message, extent=worst)]
    limit = tolerance.mean_regret
    if not surely_above(pushes, limit, tests=20):
        return []
    message = (
        f"{sum(map(bool, pushes))} of {len(pushes)} drawn tokens lie outside the cut, by {fmean(pushes):.3g} a token"
    )
    return [SAMPLING_MISMATCH.finding(message=f"{message} (tolerance {limit:.3g})", extent=fmean(pushes))]


def _visible_error(series: list[_Series], conditions: Conditions) -> float | None:
    """The smallest relative error in temperature that these draws would expose nine times in ten.

    A temperature off by a factor of exp(e) gains information × e² / 2, give or take √information × e.
    """
    best = max(series, key=lambda each: each.information, default=None)
    if best is None or best.information < 1:
        return None
    needed = math.log(len(best.ratios) * len(series) / RISK) + best.tokens * _allowance(conditions)
    return math.expm1((NINE_IN_TEN + math.sqrt(NINE_IN_TEN**2 + 2 * needed)) / math.sqrt(best.information))


def _why_unseen(conditions: Conditions, draws: Draws) -> str:
    if conditions.options.num_beams > 1:
        return "sampled beams are checked for the tokens that they may draw, and not for their odds"
    if conditions.recorded:
        return f"{draws.tokens} recorded tokens show too little of the sampler's odds; give more records, as `tokens`"
    if not draws.tokens:
        return "no further tokens were drawn and replayed, so the sampler's odds were not tested"
    return f"{draws.tokens} drawn tokens show too little of the sampler's odds; raise tolerances.sampled_tokens"
