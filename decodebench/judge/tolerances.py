"""How far a target may stray."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat

from ..support.validation import Table

Share = Annotated[float, Field(ge=0, le=1)]


class Tolerances(Table):
    """The margin within which a different token is a near-tie, and int8's floors on agreement."""

    fp32: NonNegativeFloat = 0.001
    fp16: NonNegativeFloat = 0.1
    bf16: NonNegativeFloat = 1.0
    int8_cell: Share = 0.85
    int8_item: Share = 0.5
