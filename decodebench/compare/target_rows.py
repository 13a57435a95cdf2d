"""The words and figures of two targets side by side, for the terminal and the dashboard alike."""

from collections.abc import Callable, Iterator
from typing import Any

from rich.filesize import decimal

from ..support.text import MARKS, counted, listed, percent, points, seconds, share_within
from . import wording
from .options import with_source
from .targets import Side, TargetComparison, WorkloadPair

MOST_ITEMS = 10  # the rest are in the JSON
Row = tuple[str, str, str, str]  # a name, each target's figure, and the change


def verdict_of(comparison: TargetComparison) -> tuple[str, str]:
    """A sentence, and the status that lends it a colour."""
    first, second = comparison.targets
    if comparison.failing_alone:
        return f"{second} fails {listed(comparison.failing_alone)}, which {first} did not run", "fail"
    if comparison.regressed:
        return f"{second} fails, or surely makes more errors than {first}", "fail"
    if comparison.incomplete:
        return "Undecided: a cell was not measured, or the clips are too few to tell", "error"
    return f"{second} passes, and makes no more errors than {first} beyond the margin", "pass"


def caveat_of(comparison: TargetComparison) -> str | None:
    """A warning, if the two targets ran with different options."""
    names = dict.fromkeys(each.name for pair in comparison.workloads for each in pair.other_options)
    if not names:
        return None
    return f"Not like for like: they differ in {', '.join(names)}. Options that the workload writes go to both"


def rows_of(pair: WorkloadPair) -> list[Row]:
    return [*_options(pair), *_costs(pair), *_errors(pair), *_items(pair)]


def status_of(side: Side) -> str:
    text = f"{MARKS[side.status][0]} {side.status}" + (f": {side.reason}" if side.reason else "")
    return f"{text} ({counted(len(side.unobserved), 'check')} unobserved)" if side.unobserved else text


def _options(pair: WorkloadPair) -> Iterator[Row]:
    for option in pair.other_options:
        yield option.name, with_source(option.sides[0]), with_source(option.sides[1]), "another option"


def _costs(pair: WorkloadPair) -> Iterator[Row]:
    def row(name: str, field: str, spelled: Callable[[Any], str], change: str | None = None) -> Iterator[Row]:
        old, new = (getattr(side, field) for side in pair.sides)
        if change is None:
            change = f"{new / old:.2f} times" if old and new else ""
        if old or new:
            yield name, spelled(old) if old else "", spelled(new) if new else "", change

    speed = f"{pair.speed_up:.2f} times as fast" if pair.speed_up else "not comparable: emulated, busy or two machines"
    yield from row("size", "model_bytes", decimal)
    yield from row("time", "seconds", seconds, speed)
    yield from row("real-time factor", "real_time_factor", "{:.3g}".format, "")
    yield from row("tokens/s", "tokens_per_s", "{:,.1f}".format, "")
    yield from row("instructions", "instructions", wording.instructions)
    yield from row("peak memory", "peak_memory", decimal)


def _errors(pair: WorkloadPair) -> Iterator[Row]:
    for quality in pair.quality:
        if quality.measure == "token_error_rate":
            yield "token accuracy", percent(1 - quality.base), percent(1 - quality.head), ""
            continue
        old, new = (
            share_within(getattr(side, quality.measure) or 0.0, getattr(side, f"{quality.measure}_interval"))
            for side in pair.sides
        )
        change = f"{(quality.head - quality.base) * 100:+.1f}"
        change += f" ({points(quality.interval)})" if quality.interval else " points"
        if quality.clips_needed:
            change += f"; about {quality.clips_needed} clips would tell"
        yield quality.measure.upper(), old, new, change + ("; worse" if quality.regressed else "")


def _items(pair: WorkloadPair) -> Iterator[Row]:
    yield "items", "", "", f"{len(pair.worse)} worse, {pair.better} better"
    for item in pair.worse[:MOST_ITEMS]:
        old, new = (f"{count} of {counted(item.length, item.unit)} wrong" for count in item.errors)
        yield f"  {item.id}", old, new, f"{item.errors[1] - item.errors[0]:+}"
