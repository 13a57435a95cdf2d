"""Revisions × targets: where each kind of finding appears, and the revisions where it began and ended."""

from collections.abc import Iterator
from typing import get_args

import pandas as pd
import streamlit as st
from markupsafe import Markup

from decodebench.schema import Kind

from ..data.episodes import Fault, Sign, faults
from ..data.timeline import Timeline, foremost
from ..ui import markup
from ..ui.controls import choose_several, choose_stretch
from ..ui.markup import badge, cell_url, link, symbol, tag, write

WIDTH = 24  # revisions on one page
LOOKS: dict[Sign, tuple[str, str, str]] = {  # symbol, colour and meaning
    "present": (symbol("fail"), "fail", "has this finding"),
    "absent": (symbol("pass"), "pass", "passes"),
    "other": ("○", "skipped", "fails in another way"),
    "hidden": ("?", "error", "decoding broke off, which may hide it"),
    "error": (symbol("error"), "error", "error"),
    "skipped": (symbol("skipped"), "skipped", "skipped"),
}
NEAR_TIE = (symbol("near-tie"), "near-tie", "has a near-tie")
NOT_RUN = tag("td", "·", css="absent", title="not run")


def show(timeline: Timeline) -> None:
    title, left, right = st.columns([1, 1.5, 1.5], vertical_alignment="bottom")
    title.header("Failure map", anchor=False)
    with left:
        kinds = choose_several("Kind of finding", "kind", get_args(Kind), "Every failure")
    with right:
        shown = choose_stretch(timeline, WIDTH)
    found = faults(timeline.cells, kinds, shown)
    rows = foremost(timeline.rows_within(shown), ["revision", "workload", "target"])
    common, names = timeline.short_names(shown)
    upright = "upright" if max(map(len, names)) > 7 or len(names) > 16 else None
    head = (
        link(markup.url("", run=timeline.revisions[at].key), tag("span", name, css=upright))
        for at, name in zip(shown, names, strict=True)
    )
    body = (
        line
        for target, own in rows.groupby("target", observed=True, sort=False)
        for line in (
            _target_line(timeline, str(target), own, kinds, shown),
            *(_fault_line(timeline, fault, shown) for fault in found if fault.target == target),
        )
    )
    marks = [*LOOKS.values(), *[NEAR_TIE] * ("near-tie" in kinds)]
    entries = [(tag("span", mark, css=f"badge {look}"), meaning) for mark, look, meaning in marks]
    write(
        markup.grid(["", f"{common} →" if common else "", *head], body, "Failure map", "map"),
        markup.legend([*entries, ("·", "not run")]),
    )
    markup.note("A target's own line counts its cells with such findings. Click a mark to open the cell.")
    markup.download(_tidy(timeline, rows), "Map")
    st.subheader("Where each began and ended", anchor=False)
    if found:
        markup.table(markup.records(row for fault in found for row in _episodes(timeline, fault, shown)), "Episodes")
    else:
        markup.note("These revisions have no such finding in the cells that were measured.")


def _target_line(timeline: Timeline, target: str, rows: pd.DataFrame, kinds: list[str], shown: range) -> list[Markup]:
    cells: dict[int, list[tuple[str, str]]] = {}
    for revision, state, found in rows[["revision", "state", "kinds"]].itertuples(index=False):
        cells.setdefault(revision, []).append((state, found))

    def summary(at: int) -> Markup:
        if at not in cells:
            return NOT_RUN
        states = [state for state, _ in cells[at]]
        hits = [state for state, found in cells[at] if (set(kinds) & set(found.split()) if kinds else state == "fail")]
        if hits:
            look = "fail" if "fail" in hits else "near-tie"
            mark = f"{symbol(look)}{len(hits)}"
        else:
            worst = next((state for state in ("fail", "error", "skipped") if state in states), "pass")
            mark, look = LOOKS["other"][:2] if worst == "fail" else (symbol(worst), worst)
        counts = ", ".join(f"{states.count(state)} {state}" for state in dict.fromkeys(states))
        revision = timeline.revisions[at]
        label = f"{target} in {revision.name}: {counts}"
        address = markup.url("", run=revision.key)
        return tag("td", link(address, mark, css="mark", title=label, aria_label=label), css=f"summary {look}")

    return [tag("th", target, colspan=2, scope="row", css="target"), *map(summary, shown)]


def _fault_line(timeline: Timeline, fault: Fault, shown: range) -> list[Markup]:
    def entry(at: int) -> Markup:
        if at not in fault.signs:
            return NOT_RUN
        sign, run = fault.signs[at]
        mark, look, meaning = NEAR_TIE if (sign, fault.kind) == ("present", "near-tie") else LOOKS[sign]
        present = sign == "present"
        label = (
            f"{fault.workload} on {fault.target} in {timeline.revisions[at].name}: {fault.kind if present else meaning}"
        )
        address = cell_url(timeline.heads[run].id, fault.workload, fault.target, kind=fault.kind if present else None)
        return tag("td", link(address, mark, css="mark", title=label, aria_label=label), css=look)

    return [
        tag("th", fault.workload, scope="row"),
        tag("th", tag("small", fault.kind), scope="row"),
        *map(entry, shown),
    ]


def _episodes(timeline: Timeline, fault: Fault, shown: range) -> Iterator[dict[str, object]]:
    def at(position: int | None, otherwise: str = "") -> object:
        if position is None:
            return otherwise
        run = timeline.heads[fault.signs[position][1]]
        return link(cell_url(run.id, fault.workload, fault.target), timeline.revisions[position].name)

    for episode in fault.episodes():
        if episode.first < shown.stop and episode.last >= shown.start:
            yield {
                "Finding": badge("near-tie" if fault.kind == "near-tie" else "fail", fault.kind),
                "Cell": f"{fault.workload} on {fault.target}",
                "Last without": at(episode.last_without, "none measured"),
                "First seen": at(episode.first),
                "Last seen": at(episode.last),
                "Gone in": at(episode.gone, "not seen to end"),
            }


def _tidy(timeline: Timeline, rows: pd.DataFrame) -> pd.DataFrame:
    named = rows.assign(revision=[timeline.revisions[at].name for at in rows["revision"]])
    return named[["revision", "target", "workload", "state", "kinds"]]
