"""One workload over the revisions: latency, accuracy and memory, with targets side by side."""

from dataclasses import dataclass

import pandas as pd
import streamlit as st

from decodebench.compare.changes import Change, find_changes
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


MEASURES = (
    Measure("median_s", "Latency", "seconds", ".3g", True),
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
    rows = rows.astype(dict.fromkeys(("target", "where", "digest", "state"), "str"))
    targets = list(rows["target"].unique())
    emulated = set(rows.loc[rows["emulated"], "where"])
    _, left, right = st.columns([1, 1.5, 1.5])
    with left:
        chosen = choose_several("Targets", "target", targets, "Every target")
    with right:
        places = sorted(rows["where"].value_counts().index, key=lambda name: name in emulated)
        where = choose("Times and memory from", "machine", places)
    rows = rows[rows["target"].isin(chosen or targets)]
    timed = foremost(rows[rows["where"] == where], ["revision", "target"])
    _explain(where in emulated, len(places))
    _figures(timeline, shown, foremost(rows, ["revision", "target"]), timed, targets)
    markup.download(_tidy(timeline, rows), "Every figure")


def _explain(emulated: bool, places: int) -> None:
    if emulated:
        markup.notice("! These times are emulated, and say nothing of a device's speed.")
    markup.note(
        "Latency is the median, with a bar from the fastest sample to the slowest. A red ring marks a failing cell, ",
        "and a dashed line a change point. A line breaks where the inputs or weights changed. ",
        "Times from other machines, or under emulation, are kept apart: choose them above." if places > 1 else None,
    )


def _figures(timeline: Timeline, shown: range, rows: pd.DataFrame, timed: pd.DataFrame, targets: list[str]) -> None:
    sources = {each: (timed if each.of_machine else rows).dropna(subset=each.column) for each in MEASURES}
    sources = {measure: data.sort_values("revision") for measure, data in sources.items() if len(data)}
    changes = {measure: _changes(data, measure) for measure, data in sources.items()}
    named = (each for each in MEASURES if each.column == st.query_params.get("figure"))
    measure = next(named, next(iter(sources), MEASURES[0]))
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


def _changes(data: pd.DataFrame, measure: Measure) -> list[tuple[Change, pd.Series, pd.Series]]:
    """Each with the rows where it starts and ends."""
    found = []
    for _, series in data.groupby(["target", "digest"], sort=False):
        for change in find_changes(series[measure.column].tolist(), noisy=measure.of_machine):
            found.append((change, series.iloc[change.start], series.iloc[change.end]))
    return found


def _history_chart(data: pd.DataFrame, measure: Measure, labels: dict[int, str], axis: str, targets: list[str]) -> None:
    values = data[measure.column]
    points = data[["target", "state", "digest", "changed", "fastest_s", "slowest_s"]].assign(
        revision=data["revision"].map(labels), y=values, value=[format(value, measure.format) for value in values]
    )
    angled = {"labelAngle": -45, "labelOverlap": len(labels) > 24 and "greedy", "labelLimit": 170}
    x = field("revision", "ordinal", scale={"domain": list(labels.values())}, title=axis or None, axis=angled)
    scale = {"domain": [0, 1], "padding": 8} if measure.column == "token_accuracy" else {"zero": True}
    ticks = {} if measure.of_machine else {"format": "~%"}
    y = field("y", title=measure.unit, scale=scale, axis=ticks)
    looks = charts.by_series("target", targets, columns=4)
    colour = looks["color"]
    layers = [
        layer("rule", "datum.changed", {"strokeDash": [4, 3]}, x=x, color=colour),
        layer("line", None, {"strokeWidth": 1.5}, x=x, y=y, color=colour, detail=field("digest", "nominal")),
        layer("point", "datum.state == 'fail'", {"size": 170, "color": charts.RED, "filled": False}, x=x, y=y),
        layer(
            "point",
            style={"filled": True, "size": 45, "opacity": 1},
            x=x,
            y=y,
            tooltip=charts.tooltip("target", "revision", "value", "state"),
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
    return named[["revision", "run", "workload", "target", "where", "state", *figures, "fastest_s", "slowest_s"]]
