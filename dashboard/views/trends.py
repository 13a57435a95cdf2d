"""One workload over the revisions: latency, instructions, accuracy and memory, with targets side by side."""

import pandas as pd
import streamlit as st

from decodebench.compare.changes import Change
from decodebench.support.text import counted

from ..data import series
from ..data.series import INSTRUCTIONS, MEASURES, Measure, Point
from ..data.timeline import Timeline
from ..ui import markup, trend_charts
from ..ui.controls import NothingToShow, choose, choose_several, choose_stretches, current_view
from ..ui.markup import cell_url, link, tag, write

WIDTH = 60  # revisions of a history on one page


def show(timeline: Timeline) -> None:
    title, left, right = st.columns([1, 1.5, 1.5], vertical_alignment="bottom")
    title.header("Trends", anchor=False)
    with right:
        stretches = choose_stretches(timeline, WIDTH)
    rows = timeline.rows_within(*stretches)
    with left:
        # The fullest history comes first.
        filled = rows.groupby("workload", observed=True)[[each.column for each in MEASURES]].count().sum(axis=1)
        workload = choose(
            "Workload", "workload", sorted(filled.index), filled.idxmax() if len(filled) else "", ["target", "machine"]
        )
    rows = rows[(rows["workload"] == workload) & ~rows["state"].isin(["error", "skipped"])]
    if rows.empty:
        raise NothingToShow("No target measured this workload in these revisions.")
    rows = rows.astype(dict.fromkeys(("target", "where", "digest", "state", "work", "core"), "str"))
    targets = list(rows["target"].unique())
    _, left, right = st.columns([1, 1.5, 1.5])
    with left:
        chosen = choose_several("Targets", "target", targets, "Every target", resets=["machine"])
    rows = rows[rows["target"].isin(chosen or targets)]
    with right:
        where = choose("Times and memory from", "machine", series.machines_of(rows))
    shown = [at for stretch in stretches if rows["revision"].isin(stretch).any() for at in stretch]
    _figures(timeline, shown, rows, where, targets)
    markup.download(_tidy(timeline, rows), "Every figure")


def _figures(timeline: Timeline, shown: list[int], rows: pd.DataFrame, where: str, targets: list[str]) -> None:
    every = {each: series.points_of(rows, each, where) for each in MEASURES}
    sources = {measure: data for measure, data in every.items() if len(data)}
    emulated = bool(rows.loc[rows["where"] == where, "emulated"].any())
    changes = {measure: series.changes_in(data, measure) for measure, data in sources.items()}
    too_few = [measure for measure, data in sources.items() if not series.can_show_a_change(data, measure)]
    measure = _chosen(INSTRUCTIONS if emulated and INSTRUCTIONS in sources else next(iter(sources), MEASURES[0]))
    _explain(measure, emulated, kept_apart=rows["where"].nunique() > 1)
    left, right = st.columns([2, 1], gap="medium")
    with left:
        remarks = {each: _why_none(rows, each) for each in MEASURES}
        remarks |= {each: "too few points to tell" if each in too_few else "no change found" for each in sources}
        _tabs(measure, remarks | {each: counted(len(own), "change") for each, own in changes.items() if own})
        if measure in sources:
            ends = {(end.target, end.revision) for _, _, end in changes[measure]}
            failures = series.failures_without(rows, sources[measure], measure, where)
            trend_charts.history(timeline, shown, measure, sources[measure], ends, failures, targets)
        else:
            markup.notice(f"{measure.title}: {remarks[measure]}.", state="skipped")
    with right:
        write(tag("nav", tag("b", "Speed against accuracy"), css="tabs"))
        trend_charts.trade_off(timeline, series.latest_times(rows, where), targets)
    st.subheader("Change points", anchor=False)
    workload = rows["workload"].iloc[0]
    found = [_change_row(timeline, workload, each, *change) for each, own in changes.items() for change in own]
    if found:
        markup.note("A change point is a lead, not a verdict: Compare gives the verdict.")
        markup.table(markup.records(found), "Change points")
    elif len(too_few) < len(sources):
        markup.note("None was found.")
    if too_few:
        titles = ", ".join(each.title for each in too_few)
        markup.note(f"Some target has too few points to tell whether these changed: {titles}.")


def _chosen(usual: Measure) -> Measure:
    figure = st.query_params.get("figure", usual.column)
    if measure := next((each for each in MEASURES if each.column == figure), None):
        return measure
    raise NothingToShow(f"There is no figure “{figure}”. Remove it from the address.")


def _why_none(rows: pd.DataFrame, measure: Measure) -> str:
    """Why a figure has no points here."""
    if measure.of_machine and rows[measure.column].notna().any():
        return "on another machine"
    return "none, and every cell fails" if (rows["state"] == "fail").all() else "not measured"


def _explain(measure: Measure, emulated: bool, kept_apart: bool) -> None:
    if emulated:
        markup.notice("! The times on this page are emulated, and say nothing of a device's speed.")
    marks = "A red ring marks a failing cell, a red ✗ one that has no figure, and a dashed line a change point. "
    if measure == INSTRUCTIONS:
        markup.note(
            f"Instructions that the runtime executed on an emulated ARM core, on any host. They are not time. {marks}",
            "A line carries on through new weights, and breaks where the core, the inputs or the number of tokens ",
            "changed.",
        )
        return
    markup.note(
        "Click a point to open its cell. A bar runs from the fastest sample to the slowest, or over an error rate's ",
        f"95% interval. {marks}A line joins neighbouring revisions of one history that had the same inputs and ",
        "weights. A faint point is busy or reused, and makes no change point. ",
        "Times from other machines, or under emulation, are kept apart: choose them above." if kept_apart else None,
    )


def _tabs(current: Measure, remarks: dict[Measure, str]) -> None:
    """One figure at a time, since drawing a chart takes a browser longer than all the rest."""
    view = current_view()

    def tab(measure: Measure) -> object:
        address = markup.url("trends", **view | {"figure": [measure.column]})
        remark = tag("small", remarks[measure])
        return link(address, measure.title, remark, aria_current="true" if measure == current else None)

    write(tag("nav", map(tab, MEASURES), css="tabs"))


def _change_row(
    timeline: Timeline, workload: str, measure: Measure, change: Change, start: Point, end: Point
) -> dict[str, object]:
    def at(point: Point) -> object:
        address = cell_url(timeline.heads[point.run].id, workload, point.target)
        return link(address, timeline.revisions[point.revision].name)

    unit = "" if "%" in measure.format else f" {measure.unit}"
    if measure == INSTRUCTIONS:
        unit = f" a token ({change.after / change.before - 1:+.1%})"
    return {
        "Figure": measure.title,
        "Target": end.target,
        "Change": f"{change.kind} {'up' if change.rose else 'down'}",
        "From": at(start),
        "To": at(end),
        "Level": f"{change.before:{measure.format}} → {change.after:{measure.format}}{unit}",
    }


def _tidy(timeline: Timeline, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.sort_values("revision", kind="stable")
    named = rows.assign(
        revision=[timeline.revisions[at].name for at in rows["revision"]],
        run=[timeline.heads[at].id for at in rows["run"]],
    )
    figures = [each.column for each in MEASURES]
    more = ["fastest_s", "slowest_s", "instructions", "core", "tokens_per_s", "first_token_s", "busy", "reused"]
    more += ["wer_low", "wer_high", "cer_low", "cer_high"]
    return named[["revision", "run", "workload", "target", "where", "state", *figures, *more]]
