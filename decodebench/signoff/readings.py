"""The result of checking one figure against one limit."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Reading:
    outcome: Literal["met", "broken", "inconclusive", "unapplied"]
    detail: str
    figure: float | None = None  # larger is worse
    fix: str = ""
