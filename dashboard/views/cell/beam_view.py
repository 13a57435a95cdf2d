"""The Cell page's beam search tree."""

import math

import pandas as pd
import streamlit as st

from decodebench.schema import Candidate, Step

from ...data.alignment import mark_spaces, spell
from ...data.segments import SegmentTraces
from ...ui import charts, markup
from ...ui.charts import field, layer
from ...ui.markup import tag, write
from .scores_view import around

WIDTH = 6  # steps
LINE = 19  # pixels for each candidate
FATES = {  # colour and shape
    "goes on": ("#2f7ed8", "circle"),
    "kept, EOS": (charts.RED, "square"),
    "kept": ("#1fa27a", "diamond"),
    "not kept": (charts.GREY, "triangle-down"),
    "not kept, EOS": (charts.GREY, "square"),
    "candidate": (charts.GREY, "diamond"),  # where the search's own choice could not be watched
    "candidate, EOS": (charts.RED, "square"),
}


def applies(segment: SegmentTraces) -> bool:
    return any(step.candidates for step in segment.target.trace.steps)


def show(segment: SegmentTraces, focus: int) -> None:
    steps = [step for step in segment.target.trace.steps if step.candidates]
    ran_out = next((each for each in segment.findings if each.kind == "beam-exhausted"), None)
    st.subheader("Beam search", anchor=False)
    nodes = candidates(steps, segment.pieces)
    shown = around([step.index for step in steps], focus, WIDTH)
    if ran_out:
        seen = ran_out.evidence
        markup.notice(
            tag("strong", f"Ran out at step {ran_out.step}"),
            f": of {seen.get('kept')} candidates kept, {seen.get('eos')} are EOS. ",
            f"That leaves {seen.get('live')} live beams where {seen.get('needed')} are needed.",
            state="fail",
        )
    _tree(nodes[nodes["step"].isin(shown)], shown, ran_out.step if ran_out else None)
    markup.note(
        "A column lists a step's candidates, best first, with their cumulative scores. ␣ is a space, ↵ a line break. ",
        "A line leads from the beam that each extends. An EOS candidate ends its beam, so it cannot go on.",
    )
    counted = [step for step in steps if step.index in shown and step.kept is not None]
    if counted:
        write(_counts(counted, ran_out.step if ran_out else None))
    markup.download(nodes.drop(columns=["ends", "dropped"]), "Candidates")


def candidates(steps: list[Step], pieces: dict[int, str]) -> pd.DataFrame:
    """One row each, ranked within its step, with the rank of the candidate that it extends."""
    going_on = {(step.index - 1, row.parent, row.token) for step in steps for row in step.rows}
    rows, ranks = [], dict[tuple[int | None, int | None], int]()
    for step in steps:
        parents = [ranks.get((row.parent, row.token)) for row in step.rows]
        ranked = sorted(step.candidates, key=lambda each: math.inf if each.score is None else -each.score)
        ranks = {(each.parent, each.token): rank for rank, each in enumerate(ranked, 1)}
        for rank, each in enumerate(ranked, 1):
            goes_on = (step.index, each.parent, each.token) in going_on
            rows.append(
                {
                    "step": step.index,
                    "rank": rank,
                    "parent_rank": parents[each.parent],
                    "id": each.token,
                    "token": mark_spaces(spell([each.token], pieces)),
                    "score": each.score,
                    "fate": "goes on" if goes_on else _fate(each, step),
                    "ends": each.eos and not goes_on,
                    "dropped": step.kept is not None and not each.kept and not goes_on,
                }
            )
    return pd.DataFrame(rows).astype({"parent_rank": "Int64", "score": "float64"})


def _fate(candidate: Candidate, step: Step) -> str:
    if candidate.kept:
        fate = "kept"
    elif step.kept is None:
        fate = "candidate"
    else:
        fate = "not kept"
    return f"{fate}, EOS" if candidate.eos else fate


def _label(token: str, score: float, ends: bool) -> str:
    name = f"{token[:12]} EOS" if ends else token[:12]
    return f"{name} (no score)" if math.isnan(score) else f"{name} ({score:.2f})"


def _tree(nodes: pd.DataFrame, shown: list[int], ran_out: int | None) -> None:
    columns = max(len(shown), 3)
    gap = 0.3 if len(shown) > 4 else 0.6  # the share of a column that is left for lines
    labels = [_label(*node) for node in nodes[["token", "score", "ends"]].itertuples(index=False)]
    data = nodes.assign(
        label=labels,
        parent_rank=nodes["parent_rank"].astype("float64"),
        start=nodes["step"] - gap,
    )
    ranks = int(nodes["rank"].max())
    across = {
        "values": shown,
        "orient": "top",
        "grid": False,
        "labelExpr": "'step ' + datum.value",
        "labelAlign": "left",
    }
    span = {"domain": [shown[0] - 0.1, shown[0] + columns - 0.1], "nice": False, "zero": False}
    x = field("step", title=None, scale=span, axis=across | {"labelFontSize": 13})
    down = {"domain": [ranks + 0.6, 0.4], "nice": False, "zero": False}
    y = field("rank", title="rank", scale=down, axis={"grid": False, "tickMinStep": 1})
    fates = [name for name in FATES if name in set(nodes["fate"])]
    colours, shapes = [FATES[name][0] for name in fates], [FATES[name][1] for name in fates]
    legend = {"orient": "bottom", "title": None}
    looks = {
        "color": field("fate", "nominal", scale={"domain": fates, "range": colours}, legend=legend),
        "shape": field("fate", "nominal", scale={"domain": fates, "range": shapes}, legend=legend),
    }
    faded = {"condition": {"test": "datum.dropped", "value": 0.7}, "value": 1}
    edges = {"x": x, "y": y, "x2": {"field": "start"}, "y2": {"field": "parent_rank"}}
    linked = f"isValid(datum.parent_rank) && datum.step > {shown[0]}"
    hint = charts.tooltip("step", "rank", "token", "id", "score", "fate")
    layers = [
        layer("rule", f"{linked} && datum.dropped", {"color": charts.GREY, "opacity": 0.2}, **edges),
        layer("rule", f"{linked} && !datum.dropped", {"color": charts.GREY, "opacity": 0.8}, **edges),
        layer("point", None, {"filled": True, "size": 75}, x=x, y=y, opacity=faded, tooltip=hint, **looks),
        layer(
            "text",
            style={"align": "left", "dx": 9, "fontSize": 12, "color": "currentColor"},
            x=x,
            y=y,
            text=field("label", "nominal"),
            opacity=faded,
        ),
    ]
    if ran_out is not None and ran_out in shown:
        band = {"x": {"datum": ran_out - 0.06, "type": "quantitative"}, "x2": {"datum": ran_out + 1 - gap}}
        layers.insert(
            0,
            layer("rect", f"datum.step == {ran_out} && datum.rank == 1", {"color": charts.RED, "opacity": 0.1}, **band),
        )
    charts.draw(data, layers, "Beam search tree", ranks * LINE + 110)


def _counts(steps: list[Step], ran_out: int | None) -> object:
    lines = {
        "Candidates kept": [step.kept or 0 for step in steps],
        "Of those, EOS": [step.kept_eos or 0 for step in steps],
        "Left live": [(step.kept or 0) - (step.kept_eos or 0) for step in steps],
    }
    looks = ["fail" if step.index == ran_out else "skipped" for step in steps]
    rows = []
    for name, counts in lines.items():
        entries = [tag("td", count, css=look) for count, look in zip(counts, looks, strict=True)]
        rows.append([tag("th", name, scope="row"), *entries])
    head = [f"{step.index} ✗" if step.index == ran_out else step.index for step in steps]
    return markup.grid(["Step", *head], rows, "Live beams", "heat")
