"""Tests whether a rival explains the target's tokens better than the declared options do."""

from collections import defaultdict
from collections.abc import Iterable

from ...rivals.contest import FALSE_ALARMS, LEANING, Standing
from ...rivals.drawing import as_sampled
from ...rivals.standings import Entry, Standings
from ...rivals.table import Rival
from ...schema import Conditions, Finding, Trace
from ...schema.paths import best
from ...schema.twins import FP16_MAX
from ..bans import PENALTY_CONTEXT
from ..base import CHECKS, Check, Outcome
from ..drift import RowPair, row_pairs
from ..evidence import Evidence
from ..mismatch import TOKEN_MISMATCH

LEAST_FIT_OF_SCORES = 0.7


@CHECKS.register
class Rivals(Check):
    """No other penalty, prompt, cache or search accounts for the tokens far better than the declared ones."""

    name, rank = "rivals", 107
    kinds = (TOKEN_MISMATCH, PENALTY_CONTEXT)

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        if conditions.options.do_sample:
            return None
        reduced, faulted = conditions.tolerance.reduced, any(each.faulted for each in segments)
        if not (reduced or faulted):
            return None
        if all(map(_is_the_references, segments)):
            return Outcome([])
        standings = _standings(segments)
        winner = standings.winner(FALSE_ALARMS, conditions.noise, conditions.options) if reduced else None
        # Any fault that spoils the beams makes their results look somewhat like a narrower search's.
        rival = standings.best_fit or (None if faulted and conditions.options.num_beams > 1 else winner)
        if rival:
            explanation: Finding | None = _finding(rival, standings[rival], conditions)
        else:
            explanation = _by_scores(segments, conditions) or _by_draws(segments, conditions)
        if winner and explanation:
            return Outcome([explanation], explanation=explanation)
        if reduced and not faulted and (leader := _leader(standings, conditions)):
            note = f"the tokens lean to {leader}, but are too few to be sure; give more or longer items"
            return Outcome([], observable=False, notes=(note,), explanation=explanation)
        # In fp32 a token that is not the reference's fails by itself, and a rival only tells why.
        return Outcome([], explanation=explanation, listed=reduced)


def _leader(standings: Standings, conditions: Conditions) -> Rival | None:
    """A rival that fits too well for the cell to simply pass, if there is one."""
    gaining = (rival for rival, standing in standings.items() if standing.gains_like_a_true_search)
    return standings.winner(LEANING, conditions.noise, conditions.options) or next(gaining, None)


def _standings(segments: Iterable[Evidence]) -> Standings:
    standings = Standings()
    for evidence in segments:
        for entry in _entries(evidence):
            standings.add_rescored(entry)
            standings.add_tried(entry, evidence.decodes.get("rival", []))
    return standings


def _is_the_references(evidence: Evidence) -> bool:
    """Whether every output equals the reference's, in which case no rival can win."""
    reference, outputs = evidence.reference, [evidence.trace, *evidence.plain_calls("untraced")]
    if evidence.faulted or reference is None:
        return False
    return all(best(each, evidence.options) == best(reference, evidence.options) for each in outputs)


def _entries(evidence: Evidence) -> list[Entry]:
    """The decode that is judged, and each plain call that differs from it."""
    outputs: dict[tuple[int, ...], Trace] = {}
    for output in (evidence.trace, *evidence.plain_calls("untraced")):
        outputs.setdefault(tuple(best(output, evidence.options)), output)
    return [
        Entry(each, evidence.decodes, evidence.prompt, evidence.options) for each in outputs.values() if each.sequences
    ]


def _finding(rival: Rival, standing: Standing, conditions: Conditions) -> Finding:
    wins, disputes = standing.wins, standing.wins + standing.losses
    what = "steps" if standing.undisputed else "items"
    message = f"it decodes as with {rival}, on {wins} of the {disputes} {what} where that makes a difference"
    facts: dict[str, object] = {"wins": wins, "disputes": disputes, "fit": round(standing.fit, 3)}
    if rival.story.kind == PENALTY_CONTEXT.name:
        facts["tokens"] = list(
            dict.fromkeys(each.token for each in standing.disputes.values() if each.won and each.token is not None)
        )
    return _told(rival, conditions, message, facts).model_copy(update={"extent": wins / disputes})


def _by_scores(segments: Iterable[Evidence], conditions: Conditions) -> Finding | None:
    """Where the target's scores can be seen, a rival can fit them before it changes any token."""
    declared, under_rival = defaultdict[Rival, float](float), defaultdict[Rival, float](float)
    for evidence in (each for each in segments if "rival" in each.decodes):
        pairs = {pair.step: pair for pair in row_pairs(evidence, evidence.trace)}
        for trace in evidence.decodes.get("rival", ()):
            for step, row in enumerate(trace.replays[0].rows if trace.replays and trace.rival else ()):
                if (pair := pairs.get(step)) and trace.rival:
                    declared[Rival(*trace.rival)] += pair.error
                    under_rival[Rival(*trace.rival)] += RowPair(step, row, pair.found, 1.0, pair.ignored).error
    fits = {rival: 1 - under_rival[rival] / error for rival, error in declared.items() if error}
    rival = max(fits, key=fits.__getitem__, default=None)
    if rival is None or fits[rival] < LEAST_FIT_OF_SCORES:
        return None
    message = f"with {rival}, {fits[rival]:.0%} of the error in its scores is gone"
    return _told(rival, conditions, message, {"fit": round(fits[rival], 3)})


def _by_draws(segments: Iterable[Evidence], conditions: Conditions) -> Finding | None:
    """A finding if the tokens look sampled. Not tried if the target shows its scores, which tell more."""
    if any(each.trace.steps for each in segments):
        return None
    rival = as_sampled([choices for each in segments for entry in _entries(each) if (choices := entry.choices)])
    message = "it strays from the best token as often and as far as draws would"
    return _told(rival, conditions, message, {}) if rival else None


def _told(rival: Rival, conditions: Conditions, message: str, facts: dict[str, object]) -> Finding:
    story, place = rival.story, dict[str, str]()
    cause = f"The tokens are those of {rival}."
    overflowing = [each for each in conditions.ranges if each.value > FP16_MAX][:2]
    if rival.name == "overflow" and overflowing:
        place = {"stage": overflowing[0].place, "op": overflowing[0].op}
        cause += f" fp16 holds {FP16_MAX:,.0f} at most, and {'; '.join(map(str, overflowing))}."
        cause += " The variance is then infinite and the row is scaled by 0, which leaves no NaN."
    facts = {"rival": rival.name, "size": rival.size, "area": story.area} | facts
    finding = Finding(kind=story.kind, message=message, cause=cause, fix=story.fix, evidence=facts)
    return finding.model_copy(update=place)
