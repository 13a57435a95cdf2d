"""Gives instructions a factor of their own in `asv continuous`, whose one factor must be wide enough for times."""

import math
from collections.abc import Iterable
from typing import Any

from asv.commands.compare import Compare

from ..compare.results import MOST_INSTRUCTIONS
from .series import INSTRUCTIONS

Row = tuple[Any, ...]  # asv's: a benchmark's name, its parameters, its values, and more

_asv_table = Compare.print_table


def install() -> None:
    Compare.print_table = staticmethod(print_table)


def print_table(
    *arguments: Any, resultset_1: Iterable[Row] | None = None, resultset_2: Iterable[Row] | None = None, **options: Any
) -> tuple[bool, bool]:
    """Whether anything got worse, and whether anything got better. `asv compare` gives no rows, and fails nothing."""
    if resultset_1 is None or resultset_2 is None:
        return _asv_table(*arguments, **options)
    (base, base_counts), (head, head_counts) = _apart(resultset_1), _apart(resultset_2)
    outcomes = []
    if base or head or not (base_counts or head_counts):
        outcomes.append(_asv_table(*arguments, resultset_1=base, resultset_2=head, **options))
    if base_counts or head_counts:
        head_counts = _lost_as_failed(base_counts, head_counts)
        strict = options | {"factor": MOST_INSTRUCTIONS}
        outcomes.append(_asv_table(*arguments, resultset_1=base_counts, resultset_2=head_counts, **strict))
    return any(worse for worse, _ in outcomes), any(better for _, better in outcomes)


def _apart(rows: Iterable[Row]) -> tuple[list[Row], list[Row]]:
    """The other benchmarks, and those of instructions."""
    others, counts = [], []
    for row in rows:
        if row[0].startswith(f"{INSTRUCTIONS}."):
            counts.append(row)
        else:
            others.append(row)
    return others, counts


def _lost_as_failed(base: list[Row], head: list[Row]) -> list[Row]:
    """asv passes over a benchmark that the head skipped, even if the base had a value for it."""
    had_a_value = {name for name, _, values, *_ in base if values and not _is_skipped(values)}
    return [
        (name, parameters, [None] if name in had_a_value and _is_skipped(values) else values, *rest)
        for name, parameters, values, *rest in head
    ]


def _is_skipped(values: list[float | None] | None) -> bool:
    return any(value is not None and math.isnan(value) for value in values or ())
