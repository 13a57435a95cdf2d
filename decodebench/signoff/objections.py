"""What stands between a release and `go`. Every rule raises objections; waivers and allowances then lift some."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..compare.sides import Place
from .report import Effect


@dataclass(frozen=True)
class Objection:
    code: str
    text: str
    place: Place | None = None  # None for the release as a whole
    effect: Effect = "incomplete"
    cause: str = ""
    fix: str = ""
    command: str = ""
    # What a waiver has to match:
    waivable: bool = False
    against_the_base: bool = False
    item: str | None = None
    figure: float | None = None
    room: float = 0.0  # how far the figure may move when it is measured again


def grouped(pairs: Iterable[tuple[str, Place]]) -> dict[str, list[Place]]:
    """Groups (text, place) pairs by text."""
    groups: dict[str, list[Place]] = defaultdict(list)
    for text, place in pairs:
        groups[text].append(place)
    return groups
