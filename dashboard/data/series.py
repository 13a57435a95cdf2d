"""The figures that Trends follows, their points, and where they change."""

from dataclasses import dataclass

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


def changes_in(data: pd.DataFrame, measure: Measure) -> list[tuple[Change, pd.Series, pd.Series]]:
    """Each with the rows where it starts and ends."""
    found = []
    for _, series in data[data["mark"] == ""].groupby(["target", measure.alike], sort=False):
        values = series[measure.column].tolist()
        if measure == INSTRUCTIONS:
            changes = find_count_changes(values, MOST_INSTRUCTIONS)
        else:
            changes = find_changes(values, noisy=measure.of_machine)
        found += [(change, series.iloc[change.start], series.iloc[change.end]) for change in changes]
    return found


def can_show_a_change(data: pd.DataFrame, measure: Measure) -> bool:
    """Whether every target has enough like samples."""
    counts = data[data["mark"] == ""].groupby(["target", measure.alike]).size().groupby("target").max()
    enough = counts >= (FEWEST_NOISY if measure.of_machine else 2)
    return set(enough[enough].index) == set(data["target"])


def lines_of(data: pd.DataFrame, measure: Measure) -> pd.Series:
    """A number for each point, equal along one line. A line joins only like samples of neighbouring revisions."""
    ordered = data.sort_values(["target", "revision"])
    before = ordered.shift()
    joined = (ordered["revision"] == before["revision"] + 1) & (ordered["mark"] == "") & (before["mark"] == "")
    joined &= (ordered["target"] == before["target"]) & (ordered[measure.alike] == before[measure.alike])
    return (~joined).cumsum()
