"""The table of safe masks."""

import streamlit as st
from markupsafe import Markup

from decodebench.compare import side_named
from decodebench.masks.cases import CHAINS
from decodebench.masks.table import (
    FRAGILE,
    IN_FP32,
    MARKS,
    columns_of,
    recommendation,
    recommended,
    state_of,
    what_fp16_is,
)
from decodebench.schema import MaskResult
from decodebench.support.text import command

from ..data.histories import name_of
from ..data.timeline import Timeline
from ..ui import markup
from ..ui.controls import choose, choose_name
from ..ui.markup import tag, write

LOOKS = {"green": "pass", "yellow": "error", "red": "fail", "dim": "skipped"}
MEANINGS = {
    "safe": "safe",
    IN_FP32: IN_FP32,
    FRAGILE: FRAGILE,
    "nan": "NaN or +inf",
    "invalid-token": "argmax is no token",
    "wrong-token": "argmax is the wrong token",
    "leak": "banned tokens stay likely",
    "distorted": "other tokens' probabilities move",
    "crash": "the runtime aborts or hangs",
    "skipped": "skipped",
    "error": "could not be measured",
}
WAYS = {
    "scatter": "write the fill at the banned ids",
    "select": "where(banned, fill, scores)",
    "add": "scores + a mask of 0 and the fill",
    "multiply": "scores + banned × fill",
    "scatter-twice": "two scatters that share a token",
    "add-twice": "two added masks that share a token",
    "empty-row": "softmax over a row that add masks wholly",
    "empty-row-select": "softmax over a row that select masks wholly",
}


def show(timeline: Timeline) -> None:
    title, left, right = st.columns([1, 2, 1], vertical_alignment="bottom")
    title.header("Safe masks", anchor=False)
    if not timeline.mask_heads:
        markup.notice("This store holds no table of safe masks. Measure one, and it will appear here:", state="skipped")
        write(markup.command(command("masks", store=timeline.store.folder)))
        return
    with left:
        names = {head.id: f"{name_of(head)} · run {head.id}" for head in reversed(timeline.mask_heads)}
        name = choose_name("Run", "run", names, "The latest", resets=["way"])
    results = timeline.run((side_named(timeline.mask_heads, name) if name else timeline.mask_heads)[-1].id).masks
    with right:
        way = choose("Way of masking", "way", {"all": "Every way"} | {each.way: each.way for each in results})
    best = recommended(results)
    markup.notice(tag("strong", recommendation(results)), state="pass" if best else "error")
    results = sorted(
        (each for each in results if way in ("all", each.way)), key=lambda each: (each.way, each.fill) != best
    )
    states = {state_of(each) for each in results}
    markup.note(
        "Each mark is one small graph that masks scores with that fill, run on that backend in that precision and ",
        "compared with exact masking. “min” is the type's lowest number; “-inf clamped” is what the TFLite converter ",
        "makes of −inf by default. The last rows are transformers' TensorFlow logits processors, alone and chained. ",
        "A blank is a combination that does not exist. Choose a way to read its evidence.",
    )
    write(
        markup.legend((_mark(state), meaning) for state, meaning in MEANINGS.items() if state in states),
        _table(results),
    )
    markup.download(markup.records(map(_row, results)), "Masks")
    if way != "all" and (others := [each for each in results if state_of(each) != "safe"]):
        st.subheader("Evidence", anchor=False)
        markup.table(markup.records(map(_row, others)).drop(columns=["Way", "Versions"]), "Evidence")


def _mark(state: str, title: str | None = None) -> Markup:
    mark, colour = MARKS[state]
    return tag("span", mark, css=f"slot {LOOKS[colour]}", title=title)


def _table(results: list[MaskResult]) -> Markup:
    entries = {(each.way, each.fill, each.target, each.precision): each for each in results}
    columns = columns_of(results)
    fills: dict[str, dict[str, None]] = {}
    for each in results:
        fills.setdefault(each.way, {})[each.fill] = None

    def slot(found: MaskResult | None) -> Markup:
        if found is None:
            return tag("span", css="slot")
        return _mark(state_of(found), "; ".join(filter(None, [found.outcome, found.detail, *found.hazards])))

    rows = []
    for way, own in fills.items():
        name = tag("th", tag("div", way), tag("small", _about(way)), rowspan=len(own), scope="row", css="way")
        for at, fill in enumerate(own):
            row = [None if at else name, tag("td", fill)]
            for target, precisions in columns.items():
                slots = [slot(entries.get((way, fill, target, precision))) for precision in precisions]
                row.append(tag("td", slots))
            rows.append(row)
    head = [_column_head(target, precisions) for target, precisions in columns.items()]
    return markup.grid(["Way", "Fill", *head], rows, "Safe masks", "masks")


def _about(way: str) -> str:
    if way in WAYS:
        return WAYS[way]
    chain = CHAINS.get(way, ())
    return " → ".join(chain) if len(chain) > 1 else "a TF processor"


def _column_head(target: str, precisions: list[str]) -> list[Markup]:
    names = [tag("div", part) for part in target.split(":")]
    slots = [tag("span", precision, css="slot") for precision in precisions]
    about = [tag("small", f"fp16: {what_fp16_is(target)}")] if "fp16" in precisions else []
    return [*names, *about, tag("div", slots)]


def _row(result: MaskResult) -> dict[str, object]:
    return {
        "Way": result.way,
        "Fill": result.fill,
        "Precision": result.precision,
        "Target": result.target,
        "Outcome": result.outcome,
        "Detail": result.detail,
        "Hazards": "; ".join(result.hazards) or None,
        "Versions": ", ".join(map(" ".join, result.versions.items())),
    }
