"""One workload over the revisions: latency, instructions, accuracy and memory, with targets side by side."""

import pandas as pd
import streamlit as st

from decodebench.compare.changes import Change
from decodebench.support.text import counted

from ..data.series import INSTRUCTIONS, MEASURES, Measure, Point, can_show_a_change, changes_in, lines_of, points_of
from ..data.timeline import Timeline
from ..ui import charts, markup
from ..ui.charts import field, layer
from ..ui.controls import NothingToShow, choose, choose_several, choose_stretch, current_view
from ..ui.markup import cell_url, link, tag, write

WIDTH = 60  # revisions on one page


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
        "Click a point to open its cell. A bar runs from the fastest sample to the slowest, or over an error rate's ",
        "95% interval. A red ring marks a failing cell, and a dashed line a change point. A line breaks where a ",
        "revision was not measured, or the inputs or weights changed. ",
        "A faint point is busy or reused, and makes no change point. ",
        "Times from other machines, or under emulation, are kept apart: choose them above." if kept_apart else None,
    )


def _figures(
    timeline: Timeline, shown: range, rows: pd.DataFrame, where: str, targets: list[str], kept_apart: bool
) -> None:
    every = {each: points_of(rows, each, where) for each in MEASURES}
    timed, sources = every[MEASURES[0]], {measure: data for measure, data in every.items() if len(data)}
    emulated = bool(rows.loc[rows["where"] == where, "emulated"].any())
    changes = {measure: changes_in(data, measure) for measure, data in sources.items()}
    too_few = [measure for measure, data in sources.items() if not can_show_a_change(data, measure)]
    usual = INSTRUCTIONS if emulated and INSTRUCTIONS in sources else next(iter(sources), MEASURES[0])
    figure = st.query_params.get("figure", usual.column)
    measure = next((each for each in MEASURES if each.column == figure), None)
    if measure is None:
        raise NothingToShow(f"There is no figure “{figure}”. Remove it from the address.")
    _explain(measure, emulated, kept_apart)
    left, right = st.columns([2, 1], gap="medium")
    with left:
        _tabs(measure, {each: len(found) for each, found in changes.items()}, too_few)
        if measure in sources:
            common, names = timeline.short_names(shown)
            data = sources[measure]
            ends = {(end.target, end.revision) for _, _, end in changes[measure]}
            changed = [place in ends for place in zip(data["target"], data["revision"], strict=True)]
            marked = data.assign(changed=changed, address=_addresses(timeline, data))
            _history_chart(marked, measure, dict(zip(shown, names, strict=True)), common, targets)
        else:
            markup.notice(f"{measure.title} was not measured for this workload here.", state="skipped")
    with right:
        write(tag("nav", tag("b", "Speed against accuracy"), css="tabs"))
        _trade_off(timeline, timed, targets)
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


def _addresses(timeline: Timeline, rows: pd.DataFrame) -> list[str]:
    places = rows[["run", "workload", "target"]].itertuples(index=False)
    return [cell_url(timeline.heads[run].id, workload, target) for run, workload, target in places]


def _tabs(current: Measure, changes: dict[Measure, int], too_few: list[Measure]) -> None:
    """One figure at a time, since drawing a chart takes a browser longer than all the rest."""
    view = current_view()

    def tab(measure: Measure) -> object:
        if measure not in changes:
            remark = "not measured"
        elif changes[measure]:
            remark = counted(changes[measure], "change")
        else:
            remark = "too few points to tell" if measure in too_few else "no change found"
        address = markup.url("trends", **view | {"figure": [measure.column]})
        return link(address, measure.title, tag("small", remark), aria_current="true" if measure == current else None)

    write(tag("nav", map(tab, MEASURES), css="tabs"))


def _history_chart(data: pd.DataFrame, measure: Measure, labels: dict[int, str], axis: str, targets: list[str]) -> None:
    values = data[measure.column]
    points = data[["target", "state", "core", "mark", "changed", "address", *(measure.bar or ())]].assign(
        revision=data["revision"].map(labels),
        y=values,
        value=[format(value, measure.format) for value in values],
        line=lines_of(data, measure),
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
        layer("line", "!datum.mark", {"strokeWidth": 1.5}, x=x, y=y, color=colour, detail=field("line", "nominal")),
        layer("point", "datum.state == 'fail'", {"size": 170, "color": charts.RED, "filled": False}, x=x, y=y),
        layer(
            "point",
            style={"filled": True, "size": 45},
            opacity={"condition": {"test": "datum.mark", "value": 0.3}, "value": 1},
            x=x,
            y=y,
            tooltip=charts.tooltip(*hints),
            href=field("address", "nominal"),
            **looks,
        ),
    ]
    if measure.bar:  # under the points, which take the clicks
        low, high = field(measure.bar[0], title=measure.unit), {"field": measure.bar[1]}
        layers.insert(0, layer("rule", None, {"strokeWidth": 3, "opacity": 0.45}, x=x, y=low, y2=high, color=colour))
    charts.draw(points, layers, f"{measure.title} by revision", 420)


def _trade_off(timeline: Timeline, timed: pd.DataFrame, targets: list[str]) -> None:
    rows = timed.dropna(subset=["median_s", "token_accuracy"]).sort_values("revision")
    if rows.empty:
        markup.note("No target has both a time and a token accuracy here.")
        return
    rows = rows[rows["digest"] == rows["digest"].iloc[-1]].drop_duplicates("target", keep="last")
    points = rows[["target", "state", "median_s", "token_accuracy"]].assign(
        revision=[timeline.revisions[at].name for at in rows["revision"]], address=_addresses(timeline, rows)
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
            href=field("address", "nominal"),
            **charts.by_series("target", targets, columns=2),
        ),
    ]
    charts.draw(points, layers, "Speed against accuracy", 420)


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
    named = rows.assign(
        revision=[timeline.revisions[at].name for at in rows["revision"]],
        run=[timeline.heads[at].id for at in rows["run"]],
    )
    figures = [each.column for each in MEASURES]
    more = ["fastest_s", "slowest_s", "instructions", "core", "tokens_per_s", "first_token_s", "busy", "reused"]
    more += ["wer_low", "wer_high", "cer_low", "cer_high"]
    return named[["revision", "run", "workload", "target", "where", "state", *figures, *more]]
