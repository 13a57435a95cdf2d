"""The state shared by all the cells that one thread measures."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..plan import Plan
from ..schema import Cell, CellEvidence, Conditions, SegmentEvidence, Trace
from ..store import Store
from ..support.turns import Turns
from .probing import Decodes
from .reference import Reference
from .replies import Replies
from .sessions import Sessions


@dataclass(frozen=True)
class Judge:
    """The judge's functions, which measuring calls to decide where to look closer."""

    in_doubt: Callable[[SegmentEvidence, Conditions, Decodes], bool]
    cell: Callable[[CellEvidence, Callable[[str], Trace]], Cell]


@dataclass
class Bench:
    plan: Plan
    judge: Judge
    store: Store
    reference: Reference
    replies: Replies
    turns: Turns
    sessions: Sessions = field(default_factory=Sessions)
    thorough: bool = True  # otherwise only the workload's own calls are made, and no cause is looked for

    def close(self) -> None:
        self.sessions.close()
        self.reference.close()
