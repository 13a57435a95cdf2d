"""What holding one figure to one limit gives."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Reading:
    outcome: Literal["met", "broken", "unapplied", "inconclusive"]
    detail: str
    identity: object = None  # what a waiver is bound to; by default the detail
    former_identities: tuple[str, ...] = ()  # what one was bound to before Whisper's normalisers were used
    unit: str | None = None  # of an error rate
    exceeded: bool = False  # the figure is beyond the limit, surely or not
    lost: bool = False  # the base had what the limit needs
    fix: str = ""
