"""The twin, which is the reference with the weights that ship, and what it shows of a precision."""

from .record import Record

FP16_MAX = 65504.0
RANGE_NOTE = "convert to fp16 with care: "  # how a note on an op's range begins


class WrongWeight(Record):
    name: str  # in the checkpoint
    stored_as: str
    file: str
    how: str


class TwinWeights(Record):
    """Counts are of matrices. One that was not read from a file is the checkpoint's, rounded as the precision does."""

    read: int = 0
    unread: int = 0
    wrong: list[WrongWeight] = []


class Noise(Record):
    """How far the twin's scores move when it rounds as a correct runtime of the precision might."""

    steps: int
    gap: float  # the root mean square error in the gap between a step's best token and its next few
    worst: float  # the largest error in the gap between any two of a step's best tokens
    kl_divergence: float  # per step, as is the next
    regret: float  # that such errors are expected to cause


class Range(Record):
    """The largest magnitude that an op reached."""

    place: str
    op: str
    value: float

    def __str__(self) -> str:
        return f"in {self.place}, {self.op} comes to {self.value:,.0f}"
