"""Matches the policy's waivers to objections, and writes the waivers that would lift others."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from decimal import ROUND_CEILING, Context

import tomlkit

from ..compare.sides import Place
from .objections import Objection
from .policy import Waiver

WAIVED_DAYS = 30
_ROUNDED_UP = Context(prec=3, rounding=ROUND_CEILING)


class Waivers:
    """Tracks which waivers are used. `base_names` are all the names of the base, with the one to print first."""

    def __init__(self, waivers: list[Waiver], today: date, base_names: Sequence[str]) -> None:
        self._waivers, self._today, self._base_names = waivers, today, base_names
        self._used: list[Waiver] = []

    def covering(self, objection: Objection) -> Waiver | None:
        fitting = [waiver for waiver in self._waivers if self._fits(waiver, objection)]
        self._used += fitting
        return next((waiver for waiver in fitting if waiver.expires >= self._today), None)

    def expired(self) -> list[Objection]:
        """Call this and `remarks` once every objection has been through `covering`."""
        return [
            Objection(
                "expired-waiver",
                f"{waiver.owner}'s waiver for {waiver.subject} expired on {waiver.expires}",
                effect="no-go",
                fix="Fix the fault, or renew the waiver." if waiver in self._used else "It covers nothing: remove it.",
            )
            for waiver in self._waivers
            if waiver.expires < self._today
        ]

    def remarks(self) -> list[str]:
        return [
            f"Waived until {waiver.expires} by {waiver.owner}: {waiver.subject} ({waiver.reason})"
            if waiver in self._used
            else f"{waiver.owner}'s waiver for {waiver.subject} covers nothing here; replace or remove it"
            for waiver in self._waivers
            if waiver.expires >= self._today
        ]

    def text_for(self, objections: Iterable[Objection]) -> str:
        """Tables to paste into the suite, which is refused until their reason and owner are filled in."""
        alike: dict[tuple[Place, str, bool, bool], list[Objection]] = defaultdict(list)
        for each in objections:
            if each.waivable and each.place:
                alike[each.place, each.code, each.item is None, each.figure is None].append(each)
        tables = (self._table(place, own) for (place, *_), own in alike.items())
        return "\n".join(f"[[signoff.waivers]]\n{tomlkit.dumps(table)}" for table in tables).strip()

    def _table(self, place: Place, alike: list[Objection]) -> dict[str, object]:
        table: dict[str, object] = {"workload": place[0], "target": place[1], "kind": alike[0].code}
        if items := list(dict.fromkeys(each.item for each in alike if each.item is not None)):
            table["items"] = items
        if figures := [each.figure + each.room for each in alike if each.figure is not None]:
            table["up_to"] = float(_ROUNDED_UP.create_decimal_from_float(max(figures)))
        if alike[0].against_the_base:
            table["base"] = self._base_names[0]
        return table | {"reason": "", "owner": "", "expires": self._today + timedelta(days=WAIVED_DAYS)}

    def _fits(self, waiver: Waiver, objection: Objection) -> bool:
        if not objection.waivable or ((waiver.workload, waiver.target), waiver.kind) != (
            objection.place,
            objection.code,
        ):
            return False
        if waiver.items and objection.item not in waiver.items:
            return False
        if (objection.against_the_base or waiver.base) and waiver.base not in self._base_names:
            return False
        if waiver.up_to is None or objection.figure is None:
            return waiver.up_to is None and objection.figure is None
        return objection.figure <= waiver.up_to
