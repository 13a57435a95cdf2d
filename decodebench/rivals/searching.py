"""Rivals that search in another way. No replay shows what a search would find, so each is decoded."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from ..schema import Options
from .table import Rival

DEFAULT_BEAMS = (5, 4, 2)  # that runtimes and examples come with


@dataclass(frozen=True)
class Search:
    rival: Rival
    changes: dict[str, Any]  # to the options
    place: int = 0  # among its results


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
        yield Search(Rival("runner-up", place), {"num_return_sequences": beams}, place)
    if options.repetition_penalty == 1:
        yield Search(Rival("penalty", 1.1), one | {"repetition_penalty": 1.1})
    else:
        blind = replace(options.searches, penalties_skip_prompt=True)
        yield Search(Rival("no-penalty"), one | {"repetition_penalty": 1.0})
        yield Search(Rival("penalty-misses-prompt"), one | {"dialect": asdict(blind)})
