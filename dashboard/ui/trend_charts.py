"""The two charts of Trends."""

import pandas as pd

from ..data.series import INSTRUCTIONS, Measure, lines_of
from ..data.timeline import Timeline
from . import charts, markup
from .charts import field, layer

HEIGHT = 500
MOST_SLANTED = 20  # labels; more stand upright, so that every revision keeps its own
FAILING = "datum.state == 'fail'"


def history(
    timeline: Timeline,
    shown: list[int],
    measure: Measure,
    data: pd.DataFrame,
    changes: set[tuple[str, int]],
    failures: pd.DataFrame,
    targets: list[str],
) -> None:
    """`changes` has the target and revision at which each change ends. `failures` are cells without the figure."""
    histories = {timeline.history_at(at) for at in shown}
    labels = {at: timeline.short_name(at) if len(histories) == 1 else timeline.revisions[at].name for at in shown}
    drawn = data.assign(
        y=data[measure.column],
        value=[format(value, measure.format) for value in data[measure.column]],
        line=lines_of(data, measure),
        changed=[place in changes for place in zip(data["target"], data["revision"], strict=True)],
    )
    rows = pd.concat([drawn, failures.assign(value="none", mark="", changed=False)], ignore_index=True)
    columns = ["target", "state", "core", "mark", "changed", "y", "value", "line", *(measure.bar or ())]
    points = rows[columns].assign(revision=rows["revision"].map(labels), address=_addresses(timeline, rows))

    axis = {"labelAngle": -90 if len(labels) > MOST_SLANTED else -45, "labelOverlap": False, "labelLimit": 170}
    title = histories.pop().packages if len(histories) == 1 else ""
    x = field("revision", "ordinal", scale={"domain": list(labels.values())}, title=title or None, axis=axis)
    scale = {"domain": [0, 1], "padding": 8} if measure.column == "token_accuracy" else {"zero": True}
    y = field("y", title=measure.unit, scale=scale, axis={} if measure.of_machine else {"format": measure.ticks})
    looks = charts.by_series("target", targets, columns=4)
    colour, hints = looks["color"], ["target", "revision", "value", "state"]
    if measure == INSTRUCTIONS:
        hints.append("core")
    elif (points["mark"] != "").any():
        hints.append("mark")
    linked = {"x": x, "tooltip": charts.tooltip(*hints), "href": field("address", "nominal")}
    faint = {"condition": {"test": "datum.mark", "value": 0.3}, "value": 1}
    cross = {"text": "✗", "color": charts.RED, "fontSize": 15, "baseline": "bottom"}
    layers = [
        layer("rule", "datum.changed", {"strokeDash": [4, 3]}, x=x, color=colour),
        layer(
            "line",
            "!datum.mark && datum.line",
            {"strokeWidth": 1.5},
            x=x,
            y=y,
            color=colour,
            detail=field("line", "nominal"),
        ),
        layer("point", FAILING, {"size": 170, "color": charts.RED, "filled": False}, x=x, y=y),
        layer("point", None, {"filled": True, "size": 45}, y=y, opacity=faint, **linked, **looks),
        layer("text", "datum.value == 'none'", cross, y={"value": "height"}, **linked),
    ]
    if measure.bar:  # under the points, which take the clicks
        low, high = field(measure.bar[0], title=measure.unit), {"field": measure.bar[1]}
        layers.insert(0, layer("rule", None, {"strokeWidth": 3, "opacity": 0.45}, x=x, y=low, y2=high, color=colour))
    charts.draw(points, layers, f"{measure.title} by revision", HEIGHT)


def trade_off(timeline: Timeline, rows: pd.DataFrame, targets: list[str]) -> None:
    """`rows` has one time for each target."""
    if rows.empty:
        markup.note("No target has both a time and a token accuracy here.")
        return
    points = rows[["target", "state", "median_s", "token_accuracy"]].assign(
        revision=[timeline.revisions[at].name for at in rows["revision"]], address=_addresses(timeline, rows)
    )
    x = field(
        "median_s", title="latest time, in seconds (top left is best)", scale={"zero": True}, axis={"tickCount": 5}
    )
    y = field("token_accuracy", title="token accuracy", scale={"domain": [0, 1], "padding": 10}, axis={"format": ".0%"})
    linked = {
        "tooltip": charts.tooltip("target", "revision", "state", "median_s", "token_accuracy"),
        "href": field("address", "nominal"),
    }
    looks = charts.by_series("target", targets, columns=2)
    layers = [
        layer("point", FAILING, {"size": 380, "color": charts.RED, "filled": False}, x=x, y=y),
        layer("point", None, {"filled": True, "size": 120, "opacity": 0.9}, x=x, y=y, **linked, **looks),
    ]
    charts.draw(points, layers, "Speed against accuracy", HEIGHT)


def _addresses(timeline: Timeline, rows: pd.DataFrame) -> list[str]:
    places = rows[["run", "workload", "target"]].itertuples(index=False)
    return [markup.cell_url(timeline.heads[run].id, workload, target) for run, workload, target in places]
