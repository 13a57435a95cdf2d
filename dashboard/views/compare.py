"""Any two runs, or two targets of one run."""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from decodebench.compare import CellComparison, Comparison, InstructionChange, Quality, compare_cells
from decodebench.compare.target_rows import caveat_of, rows_of, status_of, verdict_of
from decodebench.compare.targets import TargetComparison, compare_targets
from decodebench.compare.wording import summary_of
from decodebench.support.text import command, percent, points

from ..data.timeline import Timeline
from ..ui import changes, diffs, markup, timings
from ..ui.controls import NothingToShow, choose, choose_head, choose_run
from ..ui.markup import badge, cell_url, write

MODES = {"runs": "Two runs", "targets": "Two targets of one run"}
MEASURES = {"wer": "WER", "cer": "CER", "token_error_rate": "token errors"}


def show(timeline: Timeline) -> None:
    st.header("Compare", anchor=False)
    first, *boxes = st.columns(4)
    with first:
        mode = choose("Compare", "mode", MODES, resets=["base", "base_target", "target"])
    (_two_runs if mode == "runs" else _two_targets)(timeline, boxes)


def _two_runs(timeline: Timeline, boxes: list[DeltaGenerator]) -> None:
    with boxes[1]:
        head = choose_head(timeline, "Head")
    with boxes[0]:
        base = choose_run(timeline, "Base", "base", timeline.base_of(head))
    if base is None:
        raise NothingToShow("No earlier revision of its history ran this suite. Choose a base, or compare two targets.")
    result = changes.compared(timeline, base, head)
    markup.notice(f"{base.name} → {head.name}: {summary_of(result)}", state=_state_of(result))
    _same_as(command("compare", base.key, head.key, store=timeline.store.folder))
    _cells(result.cells, changes.between(base, head))


def _state_of(result: Comparison) -> str:
    """Green only if nothing is left open."""
    if result.regressed:
        return "fail"
    if result.incomplete:
        return "error"
    is_open = any(
        cell.persisting or cell.unverified or (cell.latency and cell.latency.unsettled) for cell in result.cells
    )
    return "skipped" if is_open else "pass"


def _two_targets(timeline: Timeline, boxes: list[DeltaGenerator]) -> None:
    with boxes[0]:
        head = choose_head(timeline, resets=["base_target", "target"])
    cells = timeline.shown_cells(head)
    measured_first = sorted(cells, key=lambda key: cells[key][1].status not in ("pass", "fail"))
    targets = list(dict.fromkeys(target for _, target in measured_first))
    if len(targets) < 2:
        raise NothingToShow("This run has fewer than two targets.")
    workloads = {name: {workload for workload, target in cells if target == name} for name in targets}

    def closest_to(name: str) -> str:
        return max((each for each in targets if each != name), key=lambda each: len(workloads[each] & workloads[name]))

    with boxes[1]:
        old = choose("Base target", "base_target", targets)
    with boxes[2]:
        new = choose("Head target", "target", targets, closest_to(old))
    if old == new:
        raise NothingToShow("Choose two different targets.")
    comparison = compare_targets(timeline.side(head), (old, new))
    _side_by_side(comparison)
    _same_as(command("compare", head.key, "--targets", old, new, store=timeline.store.folder))

    def address(cell: CellComparison, in_base: bool) -> str:
        return cell_url(head.key, cell.workload, old if in_base else new)

    shared = [pair.workload for pair in comparison.workloads]
    _cells([compare_cells(*cells[each, old], *cells[each, new]) for each in shared], address)


def _same_as(words: str) -> None:
    write(markup.facts({"The same as a command": markup.command(words)}))


def _cells(cells: list[CellComparison], address: changes.Address) -> None:
    st.subheader("Findings", anchor=False)
    if len(found := changes.change_table(cells, address)):
        markup.table(found, "Changes")
    else:
        markup.note("None of the cells below has a failing finding, on either side.")
    diffs.show_outputs([each for cell in cells for each in cell.outputs])
    st.subheader("Cell by cell", anchor=False)
    markup.table(markup.records(_cell_row(cell, address) for cell in cells), "Cells")
    markup.note(
        "The ratio is the head's time over the base's. Stored times give no verdict: ",
        markup.tag("code", "decodebench compare BASE HEAD --remeasure"),
        " times two revisions in pairs until they do.",
    )
    timings.show({f"{cell.workload} on {cell.target}": cell.latency for cell in cells if cell.latency})
    if counted := [_instruction_row(cell, cell.instructions, address) for cell in cells if cell.instructions]:
        st.subheader("Instructions", anchor=False)
        markup.table(markup.records(counted), "Instructions")
        markup.note("Executed by the runtime on an emulated ARM core. They are not time, and hold on any host.")
    if len(differences := changes.difference_table(cells)):
        st.subheader("What else differs", anchor=False)
        markup.table(differences, "Differences")


def _side_by_side(comparison: TargetComparison) -> None:
    verdict, status = verdict_of(comparison)
    markup.notice(verdict, state=status)
    if caveat := caveat_of(comparison):
        markup.notice(f"! {caveat}.")
    if comparison.only_on_one:
        markup.notice(f"! Not compared, as only one of them ran it: {', '.join(comparison.only_on_one)}.")
    rows: list[tuple[object, ...]] = []
    for pair in comparison.workloads:
        rows += [(markup.tag("b", pair.workload), *map(status_of, pair.sides), ""), *rows_of(pair)]
    markup.table(pd.DataFrame(rows, columns=["", *comparison.targets, "Change"], dtype=object), "Targets")


def _errors(quality: Quality) -> str:
    text = f"{MEASURES[quality.measure]} {percent(quality.base)} → {percent(quality.head)}"
    return f"{text} ({points(quality.interval)})" if quality.interval and any(quality.interval) else text


def _instruction_row(cell: CellComparison, change: InstructionChange, address: changes.Address) -> dict[str, object]:
    look = "error" if change.suspect or (change.lost and not change.rose) else timings.LOOKS[change.verdict]
    return {
        "Cell": changes.cell_link(cell, address),
        "Base": f"{change.base.total:,}" if change.base else "not counted",
        "Head": f"{change.head.total:,}" if change.head else "not counted",
        "Change": change.figure or None,
        "Verdict": badge(look, change.verdict) + markup.tag("small", " ", change.reason),
    }


def _cell_row(cell: CellComparison, address: changes.Address) -> dict[str, object]:
    latency = cell.latency
    return {
        "Cell": changes.cell_link(cell, address),
        "Base": badge(cell.base_status) if cell.base_status else "absent",
        "Head": badge(cell.head_status) if cell.head_status else "absent",
        "Errors": "\n".join(map(_errors, cell.quality)) or None,
        "Time": latency and timings.times(latency),
        "Ratio": latency and timings.ratio(latency),
        "Latency verdict": latency and timings.verdict(latency),
    }
