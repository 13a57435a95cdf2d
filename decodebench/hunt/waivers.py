"""A suite's `[[hunt.waivers]]`, which let a hunted fault stand until a date."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Annotated

import tomlkit
from pydantic import StringConstraints

from ..schema.hunts import HuntedFault
from ..suite.file import Suite
from ..support.validation import Table, validated

SUGGESTED_DAYS = 30
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Waiver(Table):
    fault: Words  # its symptom, as the hunt names it
    needs: list[str]  # the options that trigger it. A fault that needs fewer is broader, and is not waived
    target: str
    reason: Words
    owner: Words
    expires: date  # the last day on which it applies

    def is_for(self, fault: HuntedFault) -> bool:
        sign = fault.signs[0]
        return (self.target, self.fault) == (fault.target, sign.name) and set(self.needs) <= set(sign.trigger)

    def __str__(self) -> str:
        return f"{self.owner}'s waiver of {self.fault} on {self.target}"


class HuntKeys(Table):
    waivers: list[Waiver] = []


class _Tables(Table):
    hunt: HuntKeys  # so that a mistake is named by its whole key


def waivers_of(suite: Suite) -> list[Waiver]:
    waivers = validated(_Tables, {"hunt": suite.hunt}, suite.name).hunt.waivers
    for waiver in waivers:
        suite.target(waiver.target)  # raises for a mistyped one
    return waivers


def waived_by(waivers: Sequence[Waiver], fault: HuntedFault, today: date) -> str | None:
    """Who waived the fault, until when and why; or None if no waiver applies to it."""
    holding = (each for each in waivers if each.is_for(fault) and each.expires >= today)
    return next((f"by {each.owner} until {each.expires}: {each.reason}" for each in holding), None)


def remarks_on(waivers: Sequence[Waiver], faults: Sequence[HuntedFault], today: date) -> list[str]:
    """A line for each waiver that has expired, or that matched no fault."""
    lines = []
    for waiver in waivers:
        if not any(map(waiver.is_for, faults)):
            lines.append(f"{waiver} matched no fault; remove it if that is fixed")
        elif waiver.expires < today:
            lines.append(f"{waiver} expired on {waiver.expires}")
    return lines


def waiver_text(fault: HuntedFault, today: date) -> str:
    """The table to paste into the suite. It is refused until its reason and owner are filled in."""
    sign, expires = fault.signs[0], today + timedelta(SUGGESTED_DAYS)
    table = {"fault": sign.name, "needs": sign.trigger, "target": fault.target, "reason": "", "owner": ""}
    return "[[hunt.waivers]]\n" + tomlkit.dumps(table | {"expires": expires})
