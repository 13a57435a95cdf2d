"""One workload over the revisions: latency, instructions, accuracy and memory, with targets side by side."""

from dataclasses import dataclass

import pandas as pd
import streamlit as st

from decodebench.compare.changes import Change, find_changes, find_count_changes
from decodebench.compare.results import MOST_INSTRUCTIONS
from decodebench.support.text import counted

from ..data.timeline import Timeline, foremost
from ..ui import charts, markup
from ..ui.charts import field, layer
from ..ui.controls import choose, choose_several, choose_stretch
from ..ui.markup import cell_url, link, tag, write

WIDTH = 60  # revisions on one page


@dataclass(frozen=True)
class Measure:
    column: str
    title: str
    unit: str
    format: str  # means the same to Python and to Vega
    of_machine: bool  # and so noisy, and never mixed across machines
    alike: str = "digest"  # the column that is equal along one line
    ticks: str = "~%"


INSTRUCTIONS = Measure("instructions_per_token", "Instructions", "instructions a token", ",.0f", False, "work", "~s")
MEASURES = (
    Measure("median_s", "Latency", "seconds", ".3g", True),
    INSTRUCTIONS,
    Measure("token_accuracy", "Token accuracy", "against the reference", ".0%", False),
    Measure("wer", "Word error rate", "against transcripts", ".1%", False),
    Measure("cer", "Character error rate", "against transcripts", ".1%", False),
    Measure("memory_mb", "Peak memory", "MB", ",.0f", True),
)


def show(timeline: Timeline) -> None:
    title, left, right = st.columns([1, 1.5, 1.5], vertical_alignment="bottom")
    title.header("Trends", anchor=False)
    with right:
        shown = choose_stretch(timeline, WIDTH)
    rows = timeline.rows_within(shown)
    with left:
        # The fullest history comes first.
        filled = rows.groupby("workload", observed=True)[[each.column for each in MEASURES]].count().sum(axis=1)
        workload = choose(
            "Workload", "workload", sorted(filled.index), filled.idxmax() if len(filled) else "", ["target", "machine"]
        )
    rows = rows[(rows["workload"] == workload) & ~rows["state"].isin(["error", "skipped"])]
    if rows.empty:
        markup.notice("No target measured this workload in these revisions.")
        return
    rows = rows.astype(dict.fromkeys(("target", "where", "digest", "state", "work", "core"), "str"))
    targets = list(rows["target"].unique())
    emulated = set(rows.loc[rows["emulated"], "where"])
    _, left, right = st.columns([1, 1.5, 1.5])
    with left:
        chosen = choose_several("Targets", "target", targets, "Every target")
    with right:
        places = sorted(rows["where"].value_counts().index, key=lambda name: name in emulated)
        where = choose("Times and memory from", "machine", places)
    rows = rows[rows["target"].isin(chosen or targets)]
    _figures(timeline, shown, rows, where, targets, kept_apart=len(places) > 1)
    markup.download(_tidy(timeline, rows), "Every figure")


def _explain(measure: Measure, emulated: bool, kept_apart: bool) -> None:
    if emulated:
        markup.notice("! The times on this page are emulated, and say nothing of a device's speed.")
    if measure == INSTRUCTIONS:
        markup.note(
            "Instructions that the runtime executed on an emulated ARM core, on any host. They are not time. ",
            "A red ring marks a failing cell, and a dashed line a change of over 1%. A line carries on through new ",
            "weights, and breaks where the core, the inputs or the number of tokens changed.",
        )
        return
    markup.note(
        "Latency is the median, with a bar from the fastest sample to the slowest. A red ring marks a failing cell, ",
        "and a dashed line a change point. A line breaks where the inputs or weights changed. ",
        "A faint point is busy or reused, and makes no change point. ",
        "Times from other machines, or under emulation, are kept apart: choose them above." if kept_apart else None,
    )


def points_of(rows: pd.DataFrame, measure: Measure, where: str) -> pd.DataFrame:
    """One row for each revision and target, in order. `mark` says why a row is no sample, and is empty if it is one."""
    rows = rows.assign(mark="")
    if measure.of_machine:
        rows = rows[rows["where"] == where]
        if measure.column == "median_s":
            rows.loc[rows["busy"], "mark"] = "busy"
        rows.loc[rows["reused"], "mark"] = "reused"
    if measure.of_machine or measure == INSTRUCTIONS:
        rows = rows.dropna(subset=measure.column)
    samples_last = rows.sort_values("mark", ascending=False, kind="stable")
    return foremost(samples_last, ["revision", "target"]).dropna(subset=measure.column).sort_values("revision")


def _figures(
    timeline: Timeline, shown: range, rows: pd.DataFrame, where: str, targets: list[str], kept_apart: bool
) -> None:
    every = {each: points_of(rows, each, where) for each in MEASURES}
    timed, sources = every[MEASURES[0]], {measure: data for measure, data in every.items() if len(data)}
    emulated = bool(rows.loc[rows["where"] == where, "emulated"].any())
    changes = {measure: changes_in(data, measure) for measure, data in sources.items()}
    named = (each for each in MEASURES if each.column == st.query_params.get("figure"))
    usual = INSTRUCTIONS if emulated and INSTRUCTIONS in sources else next(iter(sources), MEASURES[0])
    measure = next(named, usual)
    _explain(measure, emulated, kept_apart)
    left, right = st.columns([2, 1], gap="medium")
    with left:
        _tabs(measure, {each: len(found) for each, found in changes.items()})
        if measure in sources:
            common, names = timeline.short_names(shown)
            data = sources[measure]
            marked = data.assign(changed=data.index.isin([end.name for _, _, end in changes[measure]]))
            _history_chart(marked, measure, dict(zip(shown, names, strict=True)), common, targets)
        else:
            markup.notice(f"{measure.title} was not measured for this workload here.", state="skipped")
    with right:
        write(tag("nav", tag("b", "Speed against accuracy"), css="tabs"))
        _trade_off(timeline, timed, targets)
    st.subheader("Change points", anchor=False)
    found = [_change_row(timeline, each, *change) for each, own in changes.items() for change in own]
    if found:
        markup.note("A change point is a lead, not a verdict: Compare gives the verdict.")
        markup.table(markup.records(found), "Change points")
    else:
        markup.note("None was found.")


def _tabs(current: Measure, changes: dict[Measure, int]) -> None:
    """One figure at a time, since drawing a chart takes a browser longer than all the rest."""
    view = {name: st.query_params.get_all(name) for name in st.query_params}

    def tab(measure: Measure) -> object:
        if measure not in changes:
            remark = "not measured"
        elif changes[measure]:
            remark = counted(changes[measure], "change")
        else:
            remark = "no change found"
        address = markup.url("trends", **view | {"figure": [measure.column]})
        return link(address, measure.title, tag("small", remark), aria_current="true" if measure == current else None)

    write(tag("nav", map(tab, MEASURES), css="tabs"))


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


def _history_chart(data: pd.DataFrame, measure: Measure, labels: dict[int, str], axis: str, targets: list[str]) -> None:
    values = data[measure.column]
    points = data[["target", "state", measure.alike, "core", "mark", "changed", "fastest_s", "slowest_s"]].assign(
        revision=data["revision"].map(labels), y=values, value=[format(value, measure.format) for value in values]
    )
    angled = {"labelAngle": -45, "labelOverlap": len(labels) > 24 and "greedy", "labelLimit": 170}
    x = field("revision", "ordinal", scale={"domain": list(labels.values())}, title=axis or None, axis=angled)
    scale = {"domain": [0, 1], "padding": 8} if measure.column == "token_accuracy" else {"zero": True}
    ticks = {} if measure.of_machine else {"format": measure.ticks}
    y = field("y", title=measure.unit, scale=scale, axis=ticks)
    looks = charts.by_series("target", targets, columns=4)
    colour = looks["color"]
    hints = ["target", "revision", "value", "state"]
    if measure == INSTRUCTIONS:
        hints.append("core")
    elif (points["mark"] != "").any():
        hints.append("mark")
    layers = [
        layer("rule", "datum.changed", {"strokeDash": [4, 3]}, x=x, color=colour),
        layer(
            "line", "!datum.mark", {"strokeWidth": 1.5}, x=x, y=y, color=colour, detail=field(measure.alike, "nominal")
        ),
        layer("point", "datum.state == 'fail'", {"size": 170, "color": charts.RED, "filled": False}, x=x, y=y),
        layer(
            "point",
            style={"filled": True, "size": 45},
            opacity={"condition": {"test": "datum.mark", "value": 0.3}, "value": 1},
            x=x,
            y=y,
            tooltip=charts.tooltip(*hints),
            **looks,
        ),
    ]
    if measure.column == "median_s":
        low = field("fastest_s", title=measure.unit)
        layers.append(
            layer(
                "rule", None, {"strokeWidth": 3, "opacity": 0.45}, x=x, y=low, y2={"field": "slowest_s"}, color=colour
            )
        )
    charts.draw(points, layers, f"{measure.title} by revision", 420)


def _trade_off(timeline: Timeline, timed: pd.DataFrame, targets: list[str]) -> None:
    rows = timed.dropna(subset=["median_s", "token_accuracy"]).sort_values("revision")
    if rows.empty:
        markup.note("No target has both a time and a token accuracy here.")
        return
    rows = rows[rows["digest"] == rows["digest"].iloc[-1]].drop_duplicates("target", keep="last")
    points = rows[["target", "state", "median_s", "token_accuracy"]].assign(
        revision=[timeline.revisions[at].name for at in rows["revision"]]
    )
    x = field(
        "median_s", title="latest time, in seconds (top left is best)", scale={"zero": True}, axis={"tickCount": 5}
    )
    y = field("token_accuracy", title="token accuracy", scale={"domain": [0, 1], "padding": 10}, axis={"format": ".0%"})
    hint = charts.tooltip("target", "revision", "state", "median_s", "token_accuracy")
    layers = [
        layer("point", "datum.state == 'fail'", {"size": 380, "color": charts.RED, "filled": False}, x=x, y=y),
        layer(
            "point",
            None,
            {"filled": True, "size": 120, "opacity": 0.9},
            x=x,
            y=y,
            tooltip=hint,
            **charts.by_series("target", targets, columns=2),
        ),
    ]
    charts.draw(points, layers, "Speed against accuracy", 420)


def _change_row(
    timeline: Timeline, measure: Measure, change: Change, start: pd.Series, end: pd.Series
) -> dict[str, object]:
    def at(row: pd.Series) -> object:
        address = cell_url(timeline.heads[row["run"]].id, row["workload"], row["target"])
        return link(address, timeline.revisions[row["revision"]].name)

    unit = f" {measure.unit}" if measure.of_machine else ""
    if measure == INSTRUCTIONS:
        unit = f" a token ({change.after / change.before - 1:+.1%})"
    return {
        "Figure": measure.title,
        "Target": end["target"],
        "Change": f"{change.kind} {'up' if change.rose else 'down'}",
        "From": at(start),
        "To": at(end),
        "Level": f"{change.before:{measure.format}} → {change.after:{measure.format}}{unit}",
    }


def _tidy(timeline: Timeline, rows: pd.DataFrame) -> pd.DataFrame:
    named = rows.assign(
        revision=[timeline.revisions[at].name for at in rows["revision"]],
        run=[timeline.heads[at].id for at in rows["run"]],
    )
    figures = [each.column for each in MEASURES]
    more = ["fastest_s", "slowest_s", "instructions", "core", "real_time_factor", "tokens_per_s", "first_token_s"]
    more += ["model_mb", "busy", "reused"]
    return named[["revision", "run", "workload", "target", "where", "state", *figures, *more]]
