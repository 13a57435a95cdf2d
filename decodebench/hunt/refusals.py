"""The options that none of a model's targets takes. They are not drawn, so that no case is spent on a skip."""

from collections.abc import Callable
from typing import Any

from .contradictions import contradiction
from .strategies import draw_trials
from .trials import Ground, Trial

SEARCHES: tuple[dict[str, Any], ...] = ({}, {"do_sample": True}, {"num_beams": 4})
DRAWN, VALUES = 300, 2  # how many trials are drawn, and how many of their values are tried per option


def refused_options(ground: Ground, is_taken: Callable[[Trial], bool]) -> set[str]:
    """The options that are refused under some search method, and taken under none in which they have an effect."""
    values: dict[str, list[object]] = {}
    for trial in draw_trials(ground, DRAWN, 0):
        for name, value in trial.options.items():
            own = values.setdefault(name, [])
            own += [value] * (value not in own and len(own) < VALUES)
    first = ground.plain_trials()[0]
    searches = [each for search in SEARCHES if is_taken(each := first.with_options(**search))]
    refused = set()
    for name, own in values.items():
        trials = [
            each
            for search in searches
            for value in own
            if not contradiction(each := search.with_options(**{name: value}))
        ]
        taken = list(filter(is_taken, trials))
        if len(taken) < len(trials) and not any(name in each.case().in_force for each in taken):
            refused.add(name)
    return refused
