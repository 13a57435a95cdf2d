"""Latency verdicts, and the paired timings behind them."""

from collections.abc import Mapping
from statistics import median

from markupsafe import Markup

from decodebench.compare import LatencyChange
from decodebench.support.text import megabytes, seconds

from . import markup
from .markup import badge, tag, write

LOOKS = {"faster": "pass", "same": "pass", "slower": "fail", "fewer": "pass", "more": "fail", "inconclusive": "skipped"}


def show(changes: Mapping[str, LatencyChange]) -> None:
    """The measurements of the cells, by name, that were timed in pairs. Their verdicts stand elsewhere."""
    if rows := [_row(cell, change) for cell, change in changes.items() if change.basis == "remeasured"]:
        write(tag("h3", "Paired timing"))
        markup.table(markup.records(rows), "Paired timing")
        markup.note(
            "A pair is a fresh process of each side, with their samples interleaved. Ratios are head over base."
        )


def times(change: LatencyChange) -> str | None:
    if change.base_s is None or change.head_s is None:
        return None
    return f"{seconds(change.base_s)} → {seconds(change.head_s)}"


def ratio(change: LatencyChange) -> str | None:
    if change.ratio is None:
        return None
    return f"{change.ratio:.2f}" + (" ({:.2f}–{:.2f})".format(*change.interval) if change.interval else "")


def verdict(change: LatencyChange) -> Markup:
    return badge(LOOKS[change.verdict], change.verdict) + tag("small", " ", change.reason)


def _row(cell: str, change: LatencyChange) -> dict[str, object]:
    pairs = [pair for of_a_machine in change.pairs for pair in of_a_machine]
    return {
        "Cell": cell,
        "Time": times(change),
        "Ratio": f"{change.ratio:.2f}",
        "Each pair": ", ".join(f"{median(pair.head_s) / median(pair.base_s):.2f}" for pair in pairs),
        "Peak memory": change.memory and " → ".join(map(megabytes, change.memory)),
        "Loading": change.load_s and " → ".join(map(seconds, change.load_s)),
    }
