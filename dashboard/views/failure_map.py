"""Revisions × targets: where each kind of finding appears, and the revisions where it began and ended."""

from collections.abc import Iterator

import pandas as pd
import streamlit as st
from markupsafe import Markup

from decodebench.judge.base import finding_kinds

from ..data.episodes import FindingHistory, Sign, finding_histories
from ..data.timeline import Timeline, foremost
from ..ui import markup
from ..ui.controls import choose_several, choose_stretches
from ..ui.markup import badge, cell_url, link, symbol, tag, write

WIDTH = 28  # revisions on one page
LOOKS: dict[Sign, tuple[str, str, str]] = {  # symbol, colour and meaning
    "present": (symbol("fail"), "fail", "has this finding"),
    "absent": (symbol("pass"), "pass", "passes"),
    "other": ("○", "skipped", "fails in another way"),
    "hidden": ("?", "error", "decoding broke off, which may hide it"),
    "unverified": ("⊘", "error", "unverified: it could not have shown this finding"),
    "error": (symbol("error"), "error", "error"),
    "skipped": (symbol("skipped"), "skipped", "skipped"),
}
STATE_SIGNS = {"pass": "absent", "near-tie": "absent", "fail": "other", "error": "error", "skipped": "skipped"}
# A target's line shows the first of these that any of its cells has.
LEAST_REASSURING_FIRST: tuple[Sign, ...] = ("present", "hidden", "other", "unverified", "error", "absent", "skipped")
NEAR_TIE = (symbol("near-tie"), "near-tie", "has a near-tie")
NOT_RUN = tag("td", "·", css="absent", title="not run")


def show(timeline: Timeline) -> None:
    title, left, right = st.columns([1, 1.5, 1.5], vertical_alignment="bottom")
    title.header("Failure map", anchor=False)
    with left:
        kinds = choose_several("Kind of finding", "kind", _kinds(timeline), "Every failure")
    with right:
        stretches = choose_stretches(timeline, WIDTH)[::-1]
    found = {shown: finding_histories(timeline, kinds, shown) for shown in stretches}
    marks = [*LOOKS.values(), *([NEAR_TIE] if "near-tie" in kinds else [])]
    entries = [(tag("span", mark, css=f"badge {look}"), meaning) for mark, look, meaning in marks]
    write(
        tag("div", (_map(timeline, shown, own, kinds) for shown, own in found.items()), css="maps"),
        markup.legend([*entries, ("·", "not run")]),
    )
    markup.note("A target's own line counts its cells with such findings. Click a mark to open the cell.")
    markup.download(_tidy(timeline, stretches, kinds, [each for own in found.values() for each in own]), "Map")
    st.subheader("Where each began and ended", anchor=False)
    episodes = [row for shown, own in found.items() for each in own for row in _episodes(timeline, each, shown)]
    if episodes:
        markup.table(markup.records(episodes), "Episodes")
    else:
        markup.note("These revisions have no such finding in the cells that were measured.")


def _map(timeline: Timeline, shown: range, found: list[FindingHistory], kinds: list[str]) -> Markup:
    """The table of one history."""
    title, names = timeline.history_at(shown.start).title, [timeline.short_name(at) for at in shown]
    upright = "upright" if max(map(len, names)) > 7 or len(names) > 16 else None
    head = (
        link(markup.url("", run=timeline.revisions[at].key), tag("span", name, css=upright))
        for at, name in zip(shown, names, strict=True)
    )
    body = []
    rows = foremost(timeline.rows_within(shown), ["revision", "workload", "target"])
    for target, cells in rows.groupby("target", observed=True, sort=False):
        own = [history for history in found if history.target == target]
        body.append(_target_line(timeline, cells, own, kinds, shown))
        body += [_history_line(timeline, history, shown) for history in own]
    above = tag("tr", tag("th", title, colspan=len(shown) + 2, css="group"))
    return markup.grid(["", "", *head], body, f"Failure map of {title}", "map", above=above)


def _kinds(timeline: Timeline) -> list[str]:
    """A store may hold kinds that no check here declares."""
    stored = (kind for found in timeline.cells["kinds"].cat.categories for kind in found.split())
    return list(dict.fromkeys([*finding_kinds(), *stored]))


def _target_line(
    timeline: Timeline, rows: pd.DataFrame, found: list[FindingHistory], kinds: list[str], shown: range
) -> list[Markup]:
    target, cells = rows["target"].iloc[0], dict[int, list[tuple[str, str]]]()
    for revision, state, has in rows[["revision", "state", "kinds"]].itertuples(index=False):
        cells.setdefault(revision, []).append((state, has))

    def summary(at: int) -> Markup:
        if at not in cells:
            return NOT_RUN
        states = [state for state, _ in cells[at]]
        hits = [state for state, has in cells[at] if (set(kinds) & set(has.split()) if kinds else state == "fail")]
        signs = {STATE_SIGNS[state] for state in states} | {each.signs[at][0] for each in found if at in each.signs}
        counts = [f"{states.count(state)} {state}" for state in dict.fromkeys(states)]
        if hits:
            look = "fail" if "fail" in hits else "near-tie"
            mark = f"{symbol(look)}{len(hits)}"
        else:
            mark, look, _ = LOOKS[next(sign for sign in LEAST_REASSURING_FIRST if sign in signs)]
        revision = timeline.revisions[at]
        label = f"{target} in {revision.name}: {', '.join(counts)}{', unverified' if 'unverified' in signs else ''}"
        address = markup.url("", run=revision.key)
        return tag("td", link(address, mark, css="mark", title=label, aria_label=label), css=f"summary {look}")

    return [tag("th", target, colspan=2, scope="row", css="target"), *map(summary, shown)]


def _history_line(timeline: Timeline, history: FindingHistory, shown: range) -> list[Markup]:
    def entry(at: int) -> Markup:
        if at not in history.signs:
            return NOT_RUN
        sign, run = history.signs[at]
        mark, look, meaning = NEAR_TIE if (sign, history.kind) == ("present", "near-tie") else LOOKS[sign]
        kind = history.kind if sign == "present" else None
        label = f"{history.workload} on {history.target} in {timeline.revisions[at].name}: {kind or meaning}"
        address = cell_url(timeline.heads[run].id, history.workload, history.target, kind=kind)
        return tag("td", link(address, mark, css="mark", title=label, aria_label=label), css=look)

    return [
        tag("th", history.workload, scope="row"),
        tag("th", tag("small", history.kind), scope="row"),
        *map(entry, shown),
    ]


def _episodes(timeline: Timeline, history: FindingHistory, shown: range) -> Iterator[dict[str, object]]:
    def at(position: int | None, otherwise: str = "") -> object:
        if position is None:
            return otherwise
        run = timeline.heads[history.signs[position][1]]
        return link(cell_url(run.id, history.workload, history.target), timeline.revisions[position].name)

    for episode in history.episodes():
        if episode.first < shown.stop and episode.last >= shown.start:
            yield {
                "Finding": badge("near-tie" if history.kind == "near-tie" else "fail", history.kind),
                "Cell": f"{history.workload} on {history.target}",
                "Last without": at(episode.last_without, "none measured"),
                "First seen": at(episode.first),
                "Last seen": at(episode.last),
                "Gone in": at(episode.gone, "not seen to end"),
            }


def _tidy(timeline: Timeline, stretches: list[range], kinds: list[str], found: list[FindingHistory]) -> pd.DataFrame:
    """Every cell, or with a filter only the workloads and targets that have a line on the map."""
    rows = foremost(timeline.rows_within(*stretches), ["revision", "workload", "target"]).sort_values("revision")
    if kinds:
        lines = {(at, each.workload, each.target) for each in found for at in each.signs}
        rows = rows.loc[[place in lines for place in rows[["revision", "workload", "target"]].itertuples(index=False)]]
    named = rows.assign(revision=[timeline.revisions[at].name for at in rows["revision"]])
    return named[["revision", "target", "workload", "state", "kinds"]]
