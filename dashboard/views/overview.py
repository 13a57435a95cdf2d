"""The state of one run: its matrix, what changed against its base, and its findings."""

from collections import Counter, defaultdict

import pandas as pd
import streamlit as st
from markupsafe import Markup

from decodebench.compare import wording
from decodebench.schema import Cell, Latency, Run
from decodebench.store.cell_rows import costs_of
from decodebench.support.text import counted, percent, seconds

from ..data.timeline import Selection, Shown, Timeline
from ..ui import changes, diffs, markup
from ..ui.controls import choose_head, choose_run
from ..ui.markup import STATES, badge, cell_url, link, tag, write
from ..ui.remarks import remarks_on


def show(timeline: Timeline) -> None:
    title, left, right = st.columns([2, 1, 1], vertical_alignment="bottom")
    with left:
        head = choose_head(timeline, resets=["base"])
    with right:
        base = choose_run(timeline, "Base", "base", timeline.base_of(head))
    cells = timeline.shown_cells(head)
    with title:
        write(tag("h2", head.name))
    _summary(head, base, cells)
    if not cells:
        markup.notice("This run holds no cells, so it shows nothing about any backend.")
        return
    disputed = _disputed(timeline.rows(head))
    meanings = [(badge(state), meaning) for state, meaning in STATES.items()]
    write(_matrix(cells, disputed), markup.legend([*meanings, ("·", "not in this run")]))
    markup.download(markup.records(_cell_row(run, cell) for run, cell in cells.values()), "Matrix")
    _changes(timeline, base, head)
    _findings(cells)
    _remarks(cells)


def _summary(head: Selection, base: Selection | None, cells: Shown) -> None:
    states = Counter(cell.state for _, cell in cells.values())
    order = ("fail", "error", "skipped", "near-tie", "pass")
    last = head.heads[-1]
    about = [
        ", ".join(dict.fromkeys(run.suite.name for run in head.heads)),
        counted(len(head.heads), "run"),
        f"{last.created:%Y-%m-%d %H:%M %Z}",
        last.revision.commit and f"commit {last.revision.commit[:8]}",
        last.revision.uncommitted and "uncommitted changes",
        *last.revision.pins,
    ]
    address = markup.url("", run=head.key, base=base and base.key)
    write(
        tag(
            "p",
            (badge(state, f"{states[state]} {state}") for state in order if states[state]),
            tag("small", " · ".join(filter(None, about)), " · ", link(address, "Permanent link")),
            css="counts",
        )
    )
    if any(run.interrupted for run in head.heads):
        markup.notice("! A run was interrupted, so cells may be missing.")


def _disputed(rows: pd.DataFrame) -> set[tuple[str, str]]:
    """The cells that fail in one run and pass in another."""
    failing, passing = rows[rows["state"] == "fail"], rows[rows["state"].isin(["pass", "near-tie"])]
    return set(zip(failing["workload"], failing["target"], strict=True)).intersection(
        zip(passing["workload"], passing["target"], strict=True)
    )


def _matrix(cells: Shown, disputed: set[tuple[str, str]]) -> Markup:
    workloads = list(dict.fromkeys(workload for workload, _ in cells))
    targets = list(dict.fromkeys(target for _, target in cells))

    def entry(key: tuple[str, str]) -> Markup:
        if key not in cells:
            return tag("td", "·", css="absent", title="not part of this run")
        run, cell = cells[key]
        details = _details(cell)
        if unobserved := wording.unobserved(cell):
            details.append(unobserved)
        if key in disputed:
            details.append("passed in another run")
        content = tag("b", f"{markup.symbol(cell.state)} {cell.state}"), " ", tag("small", " · ".join(details))
        label = f"{cell.workload} on {cell.target}: {cell.state}"
        return tag("td", link(cell_url(run.id, *key), content, aria_label=label, title=cell.reason), css=cell.state)

    rows = []
    for workload in workloads:
        entries = [entry((workload, target)) for target in targets]
        rows.append([tag("th", workload, scope="row"), *entries])
    return markup.grid(["", *targets], rows, "Matrix", "matrix")


def _details(cell: Cell) -> list[str]:
    if cell.status == "fail":
        return list(dict.fromkeys(each.kind for each in cell.findings if each.fails and each.follows is None))
    details = []
    if cell.instructions:
        details.append(f"{wording.instructions(cell.instructions.per_token)} instructions a token")
    elif cell.latency:
        details.append(_time(cell.latency))
    if cell.reused_from:
        details.append("reused")
    if cell.token_accuracy is not None and cell.token_accuracy < 1:
        details.append(f"{percent(cell.token_accuracy)} of tokens")
    return details


def _time(latency: Latency) -> str:
    time = seconds(latency.median_s)
    if latency.emulated:
        return f"{time} emulated"
    return f"{time} while busy" if latency.busy else time


def _cell_row(run: Run, cell: Cell) -> dict[str, object]:
    return {
        "run": run.id,
        "workload": cell.workload,
        "target": cell.target,
        "state": cell.state,
        "reason": cell.reason,
        "findings": " ".join(dict.fromkeys(finding.kind for finding in cell.findings)),
        "token_accuracy": cell.token_accuracy,
        "wer": cell.wer,
        "cer": cell.cer,
        "median_s": cell.latency and cell.latency.median_s,
        "emulated": cell.latency and cell.latency.emulated,
        "normaliser": cell.normaliser,
        "unobserved": " ".join(cell.unobserved),
        **costs_of(cell),
    }


def _changes(timeline: Timeline, base: Selection | None, head: Selection) -> None:
    if base is None:
        markup.note("No earlier revision of its history ran this suite. To compare, choose a base above.")
        return
    write(tag("h3", f"What changed since {base.name}"))
    cells = changes.compared(timeline, base, head).cells
    changes.warn_if_disjoint(cells)
    frame = changes.change_table(cells, changes.between(base, head), persisting=False)
    if len(frame):
        markup.table(frame, "Changes")
    still = sum(bool(cell.persisting) for cell in cells)
    verdicts = Counter(cell.latency.verdict for cell in cells if cell.latency)
    latency = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    markup.note(
        "No finding is new and none is fixed. " if frame.empty else None,
        f"Still failing: {counted(still, 'cell')}. " if still else None,
        f"Latency: {latency or 'not compared'}. ",
        link(markup.url("compare", base=base.key, run=head.key), "The full comparison"),
    )
    diffs.show_outputs([each for cell in cells for each in cell.outputs])


def _findings(cells: Shown) -> None:
    failures, near_ties = [], []
    for key, (run, cell) in cells.items():
        for at, finding in enumerate(cell.findings):
            if finding.follows is not None:
                continue
            row = {
                "Finding": badge("fail" if finding.fails else "near-tie", finding.kind),
                "Cell": link(cell_url(run.id, *key, finding=at), f"{cell.workload} on {cell.target}"),
                "Item": finding.item,
                "What was seen": finding.message,
            }
            if finding.fails:
                failures.append(row)
            else:
                near_ties.append(row)
    if rows := failures + near_ties:
        st.subheader("Findings", anchor=False)
        markup.table(markup.records(rows), "Findings")


def _remarks(cells: Shown) -> None:
    """Each remark once, with the cells that it is true of."""
    remarks: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for _, cell in cells.values():
        for text in remarks_on(cell):
            remarks[text][cell.target].append(cell.workload)
    if remarks:
        st.subheader("Not measured, and other remarks", anchor=False)
        rows = []
        for text, targets in remarks.items():
            lines = [f"{target}: {', '.join(workloads)}" for target, workloads in targets.items()]
            rows.append({"Remark": text, "Cells": "\n".join(lines)})
        markup.table(markup.records(rows), "Remarks")
