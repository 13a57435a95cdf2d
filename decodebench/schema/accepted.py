"""The file that `accept` writes beside a suite: the reference's pins, and its tokens for every item."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from .record import Reviewed


class AcceptedDecode(Reviewed):
    workload: str
    item: str
    key: str  # of the weights, the input and the options; the names above are for the reader
    text: str
    prefix: list[NonNegativeInt] | None = None
    sequences: list[list[NonNegativeInt]] = Field(min_length=1)


class Accepted(Reviewed):
    format: Literal[1] = 1
    pins: list[str]
    decodes: list[AcceptedDecode]
