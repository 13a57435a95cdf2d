"""Matches the policy's waivers to findings and broken limits."""

from datetime import date
from typing import TypeVar

from ..store.listing import Listing
from ..support.text import counted, listed
from .earlier_runs import with_finding
from .failures import failures_in
from .identity import covers, is_no_worse, stem_of
from .policy import Waiver
from .report import Failure, LimitCheck, Reason

T = TypeVar("T", Failure, LimitCheck)


class Waivers:
    def __init__(self, waivers: list[Waiver], today: date, listing: Listing) -> None:
        self._listing = listing
        self._valid = [waiver for waiver in waivers if waiver.expires >= today]
        self._expired = [waiver for waiver in waivers if waiver.expires < today]
        self._written = {each for waiver in waivers for each in waiver.findings}
        self._seen: set[str] = set()
        self._outgrown: dict[str, str] = {}  # a waived id → that of the failure which is now worse
        self._unbounded: dict[str, str] = {}  # a short id whose run is not in the store → the full one

    def applied(self, subject: T) -> T:
        covering = self._covering(subject) if isinstance(subject, Failure) else {subject.id}
        self._seen |= covering
        waiver = next((waiver for waiver in self._valid if covering.intersection(waiver.findings)), None)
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
            if unused := [each for each in waiver.findings if each not in self._seen and each not in self._outgrown]:
                lines.append(f"Unused waiver of {waiver.owner}: nothing matches {listed(unused)}")
        lines += [f"Worse than what {old} was waived for: {new}" for old, new in self._outgrown.items()]
        if self._unbounded:
            swaps = ", ".join(f"{old} with {new}" for old, new in self._unbounded.items())
            lines.append(
                f"Some waived ids do not say how wrong the finding was, and would cover worse. Replace {swaps}"
            )
        return lines

    def _covering(self, failure: Failure) -> set[str]:
        alike = {each for each in self._written if stem_of(each) == stem_of(failure.id) or each == failure.short_id}
        covering = {each for each in alike if covers(each, failure.id)}
        if not covering and failure.short_id in alike and self._short_id_covers(failure):
            covering.add(failure.short_id)
        if not covering:
            self._outgrown |= dict.fromkeys(sorted(alike), failure.id)
        return covering

    def _short_id_covers(self, failure: Failure) -> bool:
        """As far as the first run that gave it out saw."""
        place = failure.workload, failure.target
        cells = with_finding(self._listing, place, failure.finding.kind)
        given = (each for measured in cells for each in failures_in(measured) if stem_of(each.id) == failure.short_id)
        seen = next(given, None)
        if seen is None:
            self._unbounded[failure.short_id] = failure.id
            return True
        own = self._listing.whole(head for head in self._listing.with_cell(*place) if head.id in failure.runs)
        options = next(cell.options for cell in own[0].cells if (cell.workload, cell.target) == place) or {}
        return is_no_worse(failure, seen, options.get("length_penalty", 1.0))
