"""What the cells that one thread measures share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..plan import Plan
from ..schema import Conditions, SegmentEvidence
from ..store import Store
from ..support.turns import Turns
from .probing import Decodes
from .reference import Reference
from .replies import Replies
from .sessions import Sessions


@dataclass
class Bench:
    plan: Plan
    in_doubt: Callable[[SegmentEvidence, Conditions, Decodes], bool]  # the judge's: whether to watch a segment
    store: Store
    reference: Reference
    replies: Replies
    turns: Turns
    sessions: Sessions = field(default_factory=Sessions)

    def close(self) -> None:
        self.sessions.close()
        self.reference.close()
