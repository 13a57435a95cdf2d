"""The verdict of `decodebench signoff`, with its report to download. Looking at it signs nothing off."""

import functools

import streamlit as st
from markupsafe import Markup

from decodebench.signoff.formats import FILES, wording
from decodebench.signoff.report import Entry, LimitCheck, Reason, Report

from ..data.signoff_evidence import Answer, Question, release_names, suites_for
from ..data.timeline import Timeline
from ..ui import diffs, markup, timings
from ..ui.controls import POLL_SECONDS, NothingToShow, choose, choose_name
from ..ui.markup import badge, cell_url, facts, grid, joined, link, note, notice, tag, write

STATES = {"go": "pass", "no-go": "fail", "incomplete": "error", "waived": "near-tie", "missing": "error"}
LIMIT_STATES = {"met": "pass", "waived": "near-tie", "broken": "fail", "inconclusive": "error", "unapplied": "error"}
DOWNLOADS = {"report.html": "HTML", "report.md": "Markdown", "report.json": "JSON", "junit.xml": "JUnit"}


def show(timeline: Timeline) -> None:
    question = _question(timeline)
    answer = question.answer()
    with st.container(key="unseen-verdict"):
        _watch(question, answer, [True])
    if answer.report is None:
        raise NothingToShow(f"No verdict can be given: {answer.problem}")
    _verdict(answer.report, answer.recorded)
    write(facts({"The same as a command": markup.command(question.command)}))
    with st.container(horizontal=True):
        for name in FILES:
            content = functools.partial(_file, name, answer.report, question)
            st.download_button(DOWNLOADS[name], content, name, on_click="ignore", icon=":material/download:")
    _details(answer.report)


def _question(timeline: Timeline) -> Question:
    """Names go to the command's code as they stand in the URL."""
    left, middle, right = st.columns(3)
    names = release_names(timeline)
    with left:
        head = choose_name("Release", "run", names, "This checkout", resets=["suite"])
    with middle:
        base = choose_name("Base", "base", names, "The last release signed off")
    suites = suites_for(timeline.store, head)
    with right:
        suite = suites[choose("Suite", "suite", list(suites))] if suites else None
    return Question(timeline.store, head, base, suite)


@st.fragment(run_every=POLL_SECONDS)
def _watch(question: Question, shown: Answer, just_drawn: list[bool]) -> None:
    """The verdict also follows the policy, git and the files at hand, none of which are in the store."""
    if just_drawn:
        just_drawn.clear()
    elif question.answer() != shown:
        st.rerun()


def _file(name: str, shown: Report, question: Question) -> str:
    """The report that is on the page, with the trends that the page does not need."""
    whole = question.answer(with_trends=True).report
    return FILES[name](shown.model_copy(update={"trends": whole.trends if whole else []}))


def _verdict(report: Report, recorded: bool) -> None:
    heading = tag("strong", f"{report.verdict.upper()}: {wording.title(report)}")
    lines = [f"{wording.MEANINGS[report.verdict]} {report.summary}"]
    if report.head:
        lines.append(f"For {report.suite} at {wording.revision(report)}.")
    if recorded:
        lines.append("It is recorded as a release.")
    elif report.verdict == "go":
        lines.append("It is not recorded, so later releases will not be compared with it. The command records it.")
    notice(heading, *(tag("div", line) for line in lines if line), state=STATES[report.verdict])


def _details(report: Report) -> None:
    if report.reasons:
        write(tag("h3", "Why"), tag("ul", (tag("li", _reason(each, report)) for each in report.reasons), css="reasons"))
    diffs.show_outputs(report.outputs)
    timings.show({f"{each.workload} on {each.target}": each.change for each in report.latency})
    for title, lines in (("Not tested", report.not_tested), ("Also note", report.remarks)):
        if entries := [tag("li", line) for line in lines]:
            write(tag("h3", title), tag("ul", entries, style="overflow-wrap: anywhere"))
    if report.matrix:
        write(tag("h3", "Matrix"), _matrix(report))
    if limits := wording.limits(report):
        write(tag("h3", "Limits"))
        markup.table(markup.records(map(_limit_row, limits)), "Limits")
        note("A limit counts as met only when it is shown to be.")


def _reason(reason: Reason, report: Report) -> list[object]:
    measured = (entry for entry in wording.entries_of(reason, report) if entry.run)
    cells = [
        link(cell_url(each.run or "", each.workload, each.target), f"{each.workload} on {each.target}")
        for each in measured
    ]
    steps = {
        "Cells": joined(", ", cells),
        "Command": reason.command and markup.command(reason.command),
        "Waiver": reason.waiver and tag("pre", markup.command(reason.waiver)),
    }
    return [reason.headline, tag("div", reason.cause, " ", wording.advice(reason), css="note"), facts(steps)]


def _limit_row(check: LimitCheck) -> dict[str, object]:
    outcome = "waived" if check.waiver else check.outcome
    return {
        "Cell": f"{check.workload} on {check.target}",
        "Limit": f"{check.measure} = {check.limit:g}{'' if check.written else ' (default)'}",
        "Outcome": badge(LIMIT_STATES[outcome], outcome),
        "Measured": check.detail,
    }


def _matrix(report: Report) -> Markup:
    def cell(entry: Entry) -> Markup:
        text = wording.status(entry)
        state = STATES.get(entry.outcome, entry.outcome) if entry.required else "skipped"
        if entry.run and not entry.required:
            text += " (not required)"
        shown = tag("span", text, css=f"badge {state}")
        return tag("td", link(cell_url(entry.run, entry.workload, entry.target), shown) if entry.run else shown)

    targets, rows = wording.grid(report)
    body = ([tag("th", workload, scope="row"), map(cell, entries)] for workload, entries in rows.items())
    return grid(["Workload", *targets], body, "Sign-off matrix", "plain")
