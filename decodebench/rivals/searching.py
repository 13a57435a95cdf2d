"""Rivals that search in another way.

Rounding sends a sound search to other results too, so the twin runs every search many times with noise. A target's
result is then compared with those runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..schema import Options
from ..schema.paths import first_difference
from .table import Rival

DEFAULT_BEAMS = (5, 4, 2)  # common defaults in runtimes and examples
# Two results that differ are at most this alike, and less so the sooner they diverge.
MOST_ALIKE, DECAY = 0.2, 6.0
UNSEEN = 0.01  # how often a search may give a result that is like none of its runs'
KEPT_BACK = 0.05  # of each stake, so that no one item ruins a rival

Result = list[int]


@dataclass(frozen=True)
class Search:
    rival: Rival | None  # None for the declared search
    changes: dict[str, Any]  # to the options
    place: int = 0  # among its results


def declared_search(options: Options) -> Search:
    return Search(None, {"num_return_sequences": options.num_beams})


def searches(options: Options) -> Iterator[Search]:
    beams, one = options.num_beams, {"num_return_sequences": 1}
    if beams == 1:
        yield from (Search(Rival("num_beams", count), {"num_beams": count}) for count in DEFAULT_BEAMS)
        return
    for count in sorted({1, beams // 2, beams - 1, DEFAULT_BEAMS[0]} - {beams}):
        yield Search(Rival("num_beams", count), one | {"num_beams": count})
    for penalty in sorted({0.0, 1.0} - {options.length_penalty}):
        yield Search(Rival("length_penalty", penalty), one | {"length_penalty": penalty})
    if options.early_stopping is not True:
        yield Search(Rival("early_stopping"), one | {"early_stopping": True})
    for place in sorted({1, beams - 1}):
        yield Search(Rival("runner-up", place), declared_search(options).changes, place)
    if options.repetition_penalty == 1:
        yield Search(Rival("penalty", 1.1), one | {"repetition_penalty": 1.1})
    else:
        blind = replace(options.searches, penalties_skip_prompt=True)
        yield Search(Rival("no-penalty"), one | {"repetition_penalty": 1.0})
        yield Search(Rival("penalty-misses-prompt"), one | {"dialect": asdict(blind)})


def payout(found: Result, declared: Sequence[Result], rival: Sequence[Result]) -> float:
    """What a stake of 1 on the rival comes to. The first run of each search is the one without noise.

    A result scores by how much more it is like the rival's runs than the declared ones. A sound target's result is
    just one more declared run, so its score is expected to be the mean of theirs and its own.
    """
    results, runs = [*declared, found], range(len(declared))
    like_declared, like_rival = _likeness(results, results), _likeness(results, rival)
    np.fill_diagonal(like_declared, np.nan)
    if len(rival) > 1:  # two runs with one number have the same noise
        like_rival[runs, runs] = np.nan
    scores = (np.nanmean(like_rival, 1) + UNSEEN) / (np.nanmean(like_declared, 1) + UNSEEN)
    fair = float(scores[-1] / scores.mean())
    # A target may have less noise than was measured, and must not lose by it.
    return KEPT_BACK + (1 - KEPT_BACK) * (min(fair, 1.0) if found == declared[0] else fair)


def share_after_parting(found: Result, other: Result) -> float:
    return 0.0 if found == other else 1 - first_difference(found, other) / max(len(found), len(other))


def _likeness(results: Sequence[Result], others: Sequence[Result]) -> np.ndarray:
    shares = np.array([[share_after_parting(each, other) for other in others] for each in results])
    return np.where(shares, MOST_ALIKE * np.exp(-DECAY * shares), 1.0)
