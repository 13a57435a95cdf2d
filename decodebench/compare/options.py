"""Finds the effective options that differ between two cells of a workload, as runtimes' defaults can."""

import json
from typing import Any

from ..schema import Cell, InForce, Record

SOURCES = {
    "checkpoint": "the checkpoint's",
    "runtime": "the runtime's default",
    "workload": "the workload's",
    "settings": "the target's settings",
}
IMPLIED = {"task": "transcribe"}  # the value of an option that is not listed
MOST_LISTED = 8  # a longer list is shown as a count


class OptionDifference(Record):
    name: str
    sides: tuple[InForce | None, InForce | None]  # None where the option has no effect


def option_differences(first: Cell, second: Cell) -> list[OptionDifference]:
    """The options that differ. Empty if a cell was not measured, or was stored without its effective options."""
    if first.in_force is None or second.in_force is None or not (first.items and second.items):
        return []
    names = sorted({*first.in_force, *second.in_force})
    pairs = {name: (first.in_force.get(name), second.in_force.get(name)) for name in names}
    return [
        OptionDifference(name=name, sides=(ours, theirs))
        for name, (ours, theirs) in pairs.items()
        if _meaning(name, ours) != _meaning(name, theirs)
    ]


def _meaning(name: str, option: InForce | None) -> Any:
    if option is None:
        return IMPLIED.get(name)
    if name.endswith(("suppress_tokens", "eos_token_id")):  # order is irrelevant, and a single id needs no list
        return set(option.value) if isinstance(option.value, list) else {option.value}
    return option.value


def spelled_value(option: InForce) -> str:
    """The option's value as a suite would write it, or only the length of a long list."""
    if isinstance(option.value, list) and len(option.value) > MOST_LISTED:
        return f"{len(option.value)} values"
    return json.dumps(option.value, ensure_ascii=False)


def with_source(option: InForce | None) -> str:
    return f"{spelled_value(option)} ({SOURCES[option.source]})" if option else "not in force"
