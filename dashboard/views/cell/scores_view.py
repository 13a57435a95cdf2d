"""The Cell page's view of the scores: NaN and inf by step and stage, and margins by step."""

from collections.abc import Iterator

import pandas as pd
import streamlit as st
from markupsafe import Markup

from decodebench.schema import Origin, Stage
from decodebench.schema.paths import Tree

from ...data.alignment import mark_spaces, spell
from ...data.segments import SegmentTraces, TracedTokens
from ...ui import charts, markup
from ...ui.charts import field, layer
from ...ui.markup import tag, write

WIDTH = 20  # steps of the heat map
NOT_SEEN = tag("td", "?", css="skipped", title="cannot be seen")
MADE = {True: "NaN", False: "∞", None: "NaN or ∞"}  # by an origin's `made_nan`
LEGEND = (
    ("NaN", "fail", "NaN scores"),
    ("+∞", "fail", "+inf scores"),
    ("∅", "fail", "a row with every token masked"),
    ("12", "near-tie", "that many scores masked, which is healthy"),
    ("✓", "pass", "all finite"),
    ("?", "skipped", "cannot be seen"),
)


def show(segment: SegmentTraces, focus: int) -> None:
    st.subheader("NaN and inf, by step and stage", anchor=False)
    _heat_map(segment, focus)
    st.subheader("Margins by step", anchor=False)
    _margins(segment)


def around(steps: list[int], focus: int, width: int) -> list[int]:
    at = steps.index(focus) if focus in steps else 0
    start = max(0, min(at - width // 2, len(steps) - width))
    return steps[start : start + width]


def _heat_map(segment: SegmentTraces, focus: int) -> None:
    trace = segment.target.trace
    if not trace.steps and not trace.origin:
        markup.notice("No scores could be seen here, so this item has not passed the NaN check.", state="skipped")
        return
    stages: dict[tuple[str, int], dict[int, Stage]] = {}  # a processor may be listed twice
    for step in trace.steps:
        for at, stage in enumerate(step.stages):
            repeat = sum(each.name == stage.name for each in step.stages[:at])
            stages.setdefault((stage.name, repeat), {})[step.index] = stage
    every = [step.index for step in trace.steps]
    if not every:
        every = list(range(-len(trace.prefix or ()), max(1, len(segment.target.tokens))))
    steps = around(every, focus, WIDTH)
    rows = []
    for (name, _), own in stages.items():
        rows.append([tag("th", name, scope="row"), *(_entry(own.get(at)) for at in steps)])
    if trace.origin:
        located = next((each.step for each in segment.findings if each.op == trace.origin.op), None)
        rows.insert(0, _origin_row(trace.origin, located, steps))
    if not stages:
        rows.append([tag("th", "scores (the file returns only tokens)", scope="row"), *(NOT_SEEN for _ in steps)])
    entries = ((tag("span", mark, css=f"badge {look}"), meaning) for mark, look, meaning in LEGEND)
    write(markup.grid(["Stage, in order ↓ · step →", *steps], rows, "NaN and inf", "heat"), markup.legend(entries))
    if len(steps) < len(every):
        markup.note(f"Steps {steps[0]} to {steps[-1]} are shown, of {every[0]} to {every[-1]}.")
    if origin := trace.origin:
        loop = "" if origin.iteration is None else f", loop iteration {origin.iteration}"
        markup.notice(
            "First bad op: ", tag("strong", origin.op), f", in {origin.place}{loop}. It {origin.detail}.", state="fail"
        )
    counts = [{"step": step.index, **stage.model_dump()} for step in trace.steps for stage in step.stages]
    if trace.origin:
        counts.append(trace.origin.model_dump())
    markup.download(markup.records(counts), "Stages")


def _origin_row(origin: Origin, step: int | None, steps: list[int]) -> list[Markup]:
    name = tag("th", "inside the graph: ", tag("b", origin.op), scope="row")
    what = MADE[origin.made_nan]
    if step is None:
        where = "at an unknown step" if origin.iteration is None else f"in loop iteration {origin.iteration}"
        return [name, tag("td", f"{what} {where}", colspan=len(steps), css="fail", title=origin.detail)]
    return [name, *(tag("td", what, css="fail", title=origin.detail) if at == step else NOT_SEEN for at in steps)]


def _entry(stage: Stage | None) -> Markup:
    if stage is None:
        return tag("td", title="did not run at this step")
    counts = f"{stage.nan} NaN, {stage.posinf} +inf, {stage.masked} masked, {stage.empty_rows} empty rows"
    marks = [mark for mark, count in (("NaN", stage.nan), ("+∞", stage.posinf), ("∅", stage.empty_rows)) if count]
    if marks:
        return tag("td", " ".join(marks), css="fail", title=counts)
    return tag("td", stage.masked or "✓", css="near-tie" if stage.masked else "pass", title=counts)


def _margins(segment: SegmentTraces) -> None:
    sides = segment.sides
    points = pd.DataFrame([row for name, side in sides.items() for row in _margin_rows(name, side, segment)])
    if points.empty:
        markup.note("No step has two usable scores to take a margin from.")
        return
    points["finding"] = points["step"].isin([each.step for each in segment.findings])
    x = field("step", "ordinal", title="step", axis={"labelAngle": 0, "labelOverlap": "parity"})
    ticks = {"values": [0, 0.1, 1, 10, 100], "format": "~g", "labelOverlap": False}
    y = field(
        "margin", title="margin (log scale)", scale={"type": "symlog", "constant": 0.05, "zero": True}, axis=ticks
    )
    looks = charts.by_series("side", [name for name in sides if name in set(points["side"])])
    hint = charts.tooltip("side", "step", "best", "second", "margin")
    layers = [
        layer("rule", "datum.finding", {"color": charts.RED, "strokeDash": [4, 3]}, x=x),
        layer("line", None, {"strokeWidth": 1.5}, x=x, y=y, color=looks["color"]),
        layer("point", None, {"size": 70, "filled": False}, x=x, y=y, tooltip=hint, **looks),
    ]
    charts.draw(points, layers, "Margins by step", 290)
    markup.note(
        "How far each side's best next token is ahead of its second best, along its own result. ",
        "Near 0, rounding can flip the choice. ",
        "A dashed line marks the step of a finding. " if points["finding"].any() else None,
        "The target's scores cannot be seen or are not usable." if "target" not in set(points["side"]) else None,
    )
    markup.download(points, "Margins")


def _margin_rows(name: str, side: TracedTokens, segment: SegmentTraces) -> Iterator[dict[str, object]]:
    tree = Tree(side.trace)
    # A decode that broke off has no result, so it follows the reference's as far as it can, and then its first row.
    tokens = side.tokens if side.trace.sequences or not segment.reference else segment.reference.tokens
    for index, step in tree.steps.items():
        row = tree.rows.get(tuple(tokens[:index])) if index <= len(tokens) else None
        if row is None and not side.trace.sequences:
            row = next(iter(step.rows), None)
        if row and len(row.top) > 1:
            (best, high), (second, low) = row.top[:2]
            yield {
                "side": name,
                "step": index,
                "margin": round(high - low, 5),
                "best": mark_spaces(spell([best], segment.pieces)),
                "second": mark_spaces(spell([second], segment.pieces)),
            }
