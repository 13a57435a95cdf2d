"""The figures that Trends follows, their points, and where they change."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from decodebench.compare.changes import FEWEST_NOISY, Change, find_changes, find_count_changes
from decodebench.compare.results import MOST_INSTRUCTIONS

from .timeline import foremost


@dataclass(frozen=True)
class Measure:
    column: str
    title: str
    unit: str
    format: str  # means the same to Python and to Vega
    of_machine: bool  # and so noisy, and never mixed across machines
    alike: str = "digest"  # the column that is equal along one line
    ticks: str = "~%"
    bar: tuple[str, str] | None = None  # the columns that a point's bar runs between


class Point(NamedTuple):
    target: str
    revision: int
    run: int
    value: float


INSTRUCTIONS = Measure("instructions_per_token", "Instructions", "instructions a token", ",.0f", False, "work", "~s")
MEASURES = (
    Measure("median_s", "Latency", "seconds", ".3g", True, bar=("fastest_s", "slowest_s")),
    Measure("real_time_factor", "Real-time factor", "seconds for a second of audio", ".3g", True),
    INSTRUCTIONS,
    Measure("token_accuracy", "Token accuracy", "against the reference", ".0%", False),
    Measure("wer", "Word error rate", "against transcripts", ".1%", False, bar=("wer_low", "wer_high")),
    Measure("cer", "Character error rate", "against transcripts", ".1%", False, bar=("cer_low", "cer_high")),
    Measure("memory_mb", "Peak memory", "MB", ",.0f", True),
    Measure("model_mb", "Size", "MB of model files", ",.1f", False, ticks="~g"),
)


def points_of(rows: pd.DataFrame, measure: Measure, where: str) -> pd.DataFrame:
    """One row for each revision and target, in order. `mark` says why a row is no sample, and is empty if it is one."""
    rows = rows.assign(mark="")
    if measure.of_machine:
        rows = rows[rows["where"] == where]
        if measure.column != "memory_mb":
            rows.loc[rows["busy"], "mark"] = "busy"
        rows.loc[rows["reused"], "mark"] = "reused"
    if measure.of_machine or measure == INSTRUCTIONS:
        rows = rows.dropna(subset=measure.column)
    samples_last = rows.sort_values("mark", ascending=False, kind="stable")
    return foremost(samples_last, ["revision", "target"]).dropna(subset=measure.column).sort_values("revision")


def samples_in(data: pd.DataFrame, measure: Measure) -> list[list[Point]]:
    """The series in which a change is looked for: each holds one target's like samples, in order."""
    series = defaultdict(list)
    columns = [data[name].tolist() for name in ("mark", measure.alike, "target", "revision", "run", measure.column)]
    for mark, alike, target, revision, run, value in zip(*columns, strict=True):
        if not mark and pd.notna(alike):
            series[target, alike].append(Point(target, revision, run, value))
    return list(series.values())


def changes_in(data: pd.DataFrame, measure: Measure) -> list[tuple[Change, Point, Point]]:
    """Each with the points where it starts and ends."""
    found = []
    for series in samples_in(data, measure):
        values = [point.value for point in series]
        if measure == INSTRUCTIONS:
            changes = find_count_changes(values, MOST_INSTRUCTIONS)
        else:
            changes = find_changes(values, noisy=measure.of_machine)
        found += [(change, series[change.start], series[change.end]) for change in changes]
    return found


def can_show_a_change(data: pd.DataFrame, measure: Measure) -> bool:
    """Whether every target has enough like samples."""
    fewest = FEWEST_NOISY if measure.of_machine else 2
    return {series[0].target for series in samples_in(data, measure) if len(series) >= fewest} == set(data["target"])


def lines_of(data: pd.DataFrame, measure: Measure) -> pd.Series:
    """A number for each point, equal along one line. A line joins only like samples of neighbouring revisions."""
    ordered = data.sort_values(["target", "revision"])
    before = ordered.shift()
    joined = (ordered["revision"] == before["revision"] + 1) & (ordered["mark"] == "") & (before["mark"] == "")
    joined &= (ordered["target"] == before["target"]) & (ordered[measure.alike] == before[measure.alike])
    return (~joined).cumsum()
