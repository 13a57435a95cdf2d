"""One workload on one target: what went wrong, at which step, why, and how to see it again."""

import streamlit as st

from decodebench.compare import wording
from decodebench.compare.options import SOURCES, spelled_value
from decodebench.judge.base import CHECKS, finding_kinds
from decodebench.schema import Cell, Finding, ItemResult, Run
from decodebench.store import Damaged
from decodebench.support.text import counted

from ...data.segments import SegmentTraces, find_clip, load_evidence, load_segment
from ...data.timeline import PRECEDENCE, Timeline
from ...ui import markup
from ...ui.controls import NothingToShow, choose, choose_head
from ...ui.markup import badge, cell_url, link, optional_percent, tag, write
from ...ui.remarks import remarks_on
from . import (
    beam_view,
    costs_view,
    evidence_view,
    figures_view,
    findings_view,
    input_view,
    scores_view,
    tokens_view,
    words_view,
)

PLACE = ("finding", "kind", "item", "window", "step")  # the parameters that point inside a cell
CHECK_LOOKS = {"passed": "pass", "failed": "fail", "unobservable": "skipped"}


def show(timeline: Timeline) -> None:
    columns = st.columns(4)
    with columns[0]:
        head = choose_head(timeline, resets=PLACE)
    cells = timeline.shown_cells(head)
    if not cells:
        raise NothingToShow("This run holds no cells.")
    worst_first = sorted(cells, key=lambda key: -PRECEDENCE[cells[key][1].state])
    with columns[1]:
        workload = choose("Workload", "workload", [name for name, _ in cells], worst_first[0][0], ["target", *PLACE])
    with columns[2]:
        default = next(target for name, target in worst_first if name == workload)
        target = choose("Target", "target", [target for name, target in cells if name == workload], default, PLACE)
    run, cell = cells[workload, target]
    pointed = _pointed_finding(cell)
    with columns[3]:
        item, window = _choose_segment(cell, pointed)
    _heading(run, cell, item, window)
    findings_view.show(cell, item, window)
    figures_view.show(cell)
    if item:
        _item(timeline, run, cell, item, window, pointed)
    costs_view.show(cell)
    _record(run, cell)


def _pointed_finding(cell: Cell) -> Finding | None:
    """The one that the URL points at, or else the first failure, preferring one whose step is known."""
    number, kind = st.query_params.get("finding"), st.query_params.get("kind")
    named = [each for at, each in enumerate(cell.findings) if str(at) == number or each.kind == kind]
    if kind and not named:
        known = kind in finding_kinds()
        markup.notice(f"! This cell has no {kind}." if known else f"! There is no kind “{kind}”.")
    return min(named or cell.findings, key=lambda each: (not each.fails, each.step is None), default=None)


def _choose_segment(cell: Cell, pointed: Finding | None) -> tuple[ItemResult | None, int]:
    if not cell.items:
        return None, 0
    items = {item.id: item for item in cell.items}
    marks = {each.item: markup.symbol("near-tie") for each in cell.findings}
    marks |= {each.item: markup.symbol("fail") for each in cell.findings if each.fails}
    names = {name: f"{marks.get(name, '')} {name}".strip() for name in items}
    default = pointed.item if pointed and pointed.item in items else None
    item = items[choose("Item", "item", names, default, ["window", "step"])]
    if len(item.traces) < 2:
        return item, 0
    first = next((each.window for each in filter(None, (pointed, *cell.findings)) if each.item == item.id), 0)
    return item, int(choose("Window of 30 s", "window", map(str, range(len(item.traces))), str(first), ["step"]))


def _heading(run: Run, cell: Cell, item: ItemResult | None, window: int) -> None:
    place = {"item": item and item.id, "window": window or None, "step": st.query_params.get("step")}
    links = (
        link(markup.url("", run=run.id), "Its run"),
        link(markup.url("trends", workload=cell.workload), "Its trends"),
        link(cell_url(run.id, cell.workload, cell.target, **place), "Permanent link"),
    )
    versions = ", ".join(f"{name} {version}" for name, version in cell.versions.items())
    parts = [versions, *links] if versions else links
    write(
        tag("h2", f"{cell.workload} on {cell.target} ", badge(cell.state), " ", tag("small", wording.unobserved(cell))),
        tag("p", markup.joined(" · ", parts), css="note"),
    )
    if cell.status in ("error", "skipped"):
        markup.notice(f"Nothing was measured: {cell.reason}", state=cell.status)
    elif cell.status == "fail" and not cell.findings:
        markup.notice(cell.reason, state="fail")
    elif cell.status == "pass" and cell.unobserved:
        checks = ((name, CHECKS[name].__doc__ if name in CHECKS else "A retired check.") for name in cell.unobserved)
        markup.notice("This pass says nothing of what could not be observed:", markup.facts(dict(checks)))


def _item(timeline: Timeline, run: Run, cell: Cell, item: ItemResult, window: int, pointed: Finding | None) -> None:
    st.subheader("Words" if "transcript" in cell.checks else "Tokens", anchor=False)
    segment, evidence, problem = None, None, "This item has no trace, so its steps cannot be shown."
    try:
        if item.traces:
            segment = load_segment(timeline.store, item, window, cell.findings)
            evidence, problem = load_evidence(timeline.store, cell, item, window), ""
    except Damaged as error:
        problem = f"! {'Regret' if segment else 'The steps'} cannot be shown: {error}."
    input_view.show(
        item, find_clip(timeline.store, run, item) if item.audio else None, segment, evidence.prompt if evidence else []
    )
    if problem:
        markup.notice(problem, state="error" if item.traces else "skipped")
    if evidence and evidence.conditions.by_text:
        words_view.show(evidence)
    elif segment:
        tokens_view.show(segment)
        if evidence:
            evidence_view.show(cell, evidence)
        _steps(segment, pointed)


def _steps(segment: SegmentTraces, pointed: Finding | None) -> None:
    ranked = sorted(segment.findings, key=lambda each: each is not pointed)
    focus = next((each.step for each in ranked if each.step is not None), 0)
    steps = [str(step.index) for step in segment.target.trace.steps]
    if len(steps) > (beam_view.WIDTH if beam_view.applies(segment) else scores_view.WIDTH):
        with st.columns(4)[0]:
            focus = int(choose("Show the steps around", "step", steps, str(focus) if str(focus) in steps else None))
    if beam_view.applies(segment):
        beam_view.show(segment, focus)
    scores_view.show(segment, focus)


def _record(run: Run, cell: Cell) -> None:
    if cell.findings:
        st.subheader("Every finding", anchor=False)
        rows = (
            {
                "Finding": link(cell_url(run.id, cell.workload, cell.target, finding=at), each.kind),
                "Item": each.item,
                "Step": each.step,
                "Op": each.op,
                "What was seen": each.message,
            }
            for at, each in enumerate(cell.findings)
        )
        markup.table(markup.records(rows), "Findings")
    if cell.items:
        st.subheader("Every item", anchor=False)
        markup.table(markup.records(_item_row(run, cell, item) for item in cell.items), "Items")
    if cell.in_force:
        st.subheader("Options in force", anchor=False)
        options = (
            {"Option": name, "Value": spelled_value(each), "Source": SOURCES[each.source]}
            for name, each in cell.in_force.items()
        )
        markup.table(markup.records(options), "Options")
    st.subheader("Checks and provenance", anchor=False)
    checks = ((badge(CHECK_LOOKS[state], f"{name}: {state}"), " ") for name, state in cell.checks.items())
    machine = run.machine_of(cell)
    about = {
        "Checks": cell.checks and tag("span", checks, css="checks"),
        "Model": cell.model and cell.model.name,
        "Settings": ", ".join(f"{name} = {value}" for name, value in cell.settings.items()),
        "Reference": cell.reference and ", ".join(map(" ".join, cell.reference.versions.items())),
        "Machine": f"{machine.cpu}, {machine.cores} cores",
        "Placement": cell.placement and cell.placement.description,
        "Run": f"{run.id}, {run.created:%Y-%m-%d %H:%M %Z}",
        "Remarks": [tag("div", each) for each in remarks_on(cell)],
    }
    write(markup.facts(about))


def _item_row(run: Run, cell: Cell, item: ItemResult) -> dict[str, object]:
    errors = item.text_errors
    return {
        "Item": link(cell_url(run.id, cell.workload, cell.target, item=item.id), item.id),
        "Prompt or transcript": item.prompt_text if item.transcript is None else item.transcript,
        "Reference": item.reference_text,
        "Target": item.text,
        "Token accuracy": optional_percent(item.token_accuracy),
        "Teacher-forced": optional_percent(item.agreement),
        "Text errors": errors and f"{errors.errors} of {counted(errors.length, errors.unit)}",
    }
