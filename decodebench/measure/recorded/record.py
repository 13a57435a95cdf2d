"""An input and its output."""

from dataclasses import dataclass

from ...plan import Item


@dataclass(frozen=True)
class Record:
    """At least one of `tokens` and `text` is there."""

    item: Item
    tokens: list[int] | None
    text: str | None
    is_draw: bool = True  # if sampled, it is an independent draw, so it can test the sampler's odds
