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
    """The series in which a change is looked for: each has one target's like samples in one history."""
    series = defaultdict(list)
    names = ("mark", "history", measure.alike, "target", "revision", "run", measure.column)
    for mark, history, alike, target, revision, run, value in zip(
        *(data[name].tolist() for name in names), strict=True
    ):
        if not mark and pd.notna(alike):
            series[history, target, alike].append(Point(target, revision, run, value))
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
    for column in ("history", "target", measure.alike):
        joined &= ordered[column] == before[column]
    return (~joined).cumsum()


def machines_of(rows: pd.DataFrame) -> list[str]:
    """The machine that was last timed comes first. Emulation, and machines with no time, come last."""
    latest_first = rows.assign(untimed=rows["median_s"].isna()).sort_values(
        ["untimed", "emulated", "run"], ascending=[True, True, False]
    )
    return list(latest_first["where"].unique())


def latest_times(rows: pd.DataFrame, where: str) -> pd.DataFrame:
    """Each target's most recent time on the inputs that were last timed. Quiet, fresh samples are preferred."""
    timed = rows[rows["where"] == where].dropna(subset=["median_s", "token_accuracy"])
    if timed.empty:
        return timed
    timed = timed[timed["digest"] == timed.loc[timed["run"].idxmax(), "digest"]]
    quiet_last = timed.assign(quiet=~timed["busy"], own=~timed["reused"]).sort_values(["quiet", "own", "run"])
    return quiet_last.drop_duplicates("target", keep="last")


def failures_without(rows: pd.DataFrame, data: pd.DataFrame, measure: Measure, where: str) -> pd.DataFrame:
    """The failing cells that have no point in `data`, and would otherwise look unmeasured."""
    rows = rows[rows["where"] == where] if measure.of_machine else rows
    failing = rows[rows["state"] == "fail"].drop_duplicates(["revision", "target"], keep="last")
    drawn = set(zip(data["revision"], data["target"], strict=True))
    return failing.loc[[place not in drawn for place in zip(failing["revision"], failing["target"], strict=True)]]
