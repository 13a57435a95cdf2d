"""The file that `accept` writes beside a suite: the reference's pins and tokens, and outputs that changed."""

from typing import Literal

from pydantic import Field, NonNegativeInt

from .record import Reviewed


class AcceptedDecode(Reviewed):
    workload: str
    item: str
    key: str  # a digest of the weights, the input and the options; the names above are for the reader
    text: str
    prefix: list[NonNegativeInt] | None = None
    sequences: list[list[NonNegativeInt]] = Field(min_length=1)

    @property
    def shown(self) -> str:
        """The text, or the ids of a model without a tokenizer."""
        return self.text or " ".join(map(str, self.sequences[0]))


class AcceptedOutput(Reviewed):
    """A target's changed output, where it is not the reference's."""

    workload: str
    target: str
    item: str
    text: str
    weights: str | None = None  # for a sampled output, which need not repeat, the weights that are accepted


class Accepted(Reviewed):
    format: Literal[1] = 1
    pins: list[str]
    decodes: list[AcceptedDecode]
    outputs: list[AcceptedOutput] = []
