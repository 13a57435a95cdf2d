"""Matches the policy's waivers to findings and broken limits."""

from datetime import date
from typing import TypeVar

from ..support.text import counted, listed
from .policy import Waiver
from .report import Failure, LimitCheck, Reason

T = TypeVar("T", Failure, LimitCheck)


class Waivers:
    def __init__(self, waivers: list[Waiver], today: date) -> None:
        self._valid = [waiver for waiver in waivers if waiver.expires >= today]
        self._expired = [waiver for waiver in waivers if waiver.expires < today]
        self._seen: set[str] = set()

    def applied(self, subject: T) -> T:
        self._seen.add(subject.id)
        waiver = next((waiver for waiver in self._valid if subject.id in waiver.findings), None)
        return subject.model_copy(update={"waiver": waiver})

    def expired(self) -> list[Reason]:
        """Call this and `remarks` once everything has been through `applied`."""
        reasons = []
        for waiver in self._expired:
            text = f"{waiver.owner}'s waiver for {listed(waiver.findings)} expired on {waiver.expires}"
            if self._seen.intersection(waiver.findings):
                fix = "Fix the fault, or renew the waiver."
            else:
                fix = "It matches nothing now: remove it."
            reasons.append(Reason(effect="no-go", text=text, fix=fix))
        return reasons

    def remarks(self) -> list[str]:
        lines = []
        for waiver in self._valid:
            if used := [each for each in waiver.findings if each in self._seen]:
                what = counted(len(used), "finding")
                lines.append(f"Waived until {waiver.expires} by {waiver.owner}: {what} ({waiver.reason})")
            if unused := [each for each in waiver.findings if each not in self._seen]:
                lines.append(f"Unused waiver of {waiver.owner}: nothing matches {listed(unused)}")
        return lines
