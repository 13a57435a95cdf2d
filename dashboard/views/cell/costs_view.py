"""What a cell cost, with what each figure is worth."""

import streamlit as st
from rich.filesize import decimal

from decodebench.compare.wording import request_times
from decodebench.schema import Cell, Instructions, Latency
from decodebench.support.text import counted, seconds

from ...ui import markup
from ...ui.markup import cell_url, link, write


def show(cell: Cell) -> None:
    figures: dict[str, object] = {}
    if cell.instructions:
        figures |= _instructions(cell.instructions, cell.encoder_elsewhere)
    if cell.latency:
        figures |= _times(cell.latency)
    if cell.model_bytes:
        figures["Model files"] = decimal(cell.model_bytes)
    if cell.reused_from:
        origin = link(cell_url(cell.reused_from, cell.workload, cell.target), cell.reused_from)
        figures["Reused"] = ["from run ", origin, ", so these figures are that run's, and no new sample"]
    if figures:
        st.subheader("Cost", anchor=False)
        write(markup.facts(figures))


def _instructions(count: Instructions, encoder_elsewhere: bool) -> dict[str, object]:
    parts = {"encoder": count.encoder, "prefill": count.prefill, "steps": count.steps}
    shown = [f"{name} {value:,}" for name, value in parts.items() if value is not None]
    if encoder_elsewhere:
        shown.append("the encoder ran on the host and is not counted")
    return {
        "Instructions": f"{count.total:,} for {counted(count.tokens, 'token')}, on an emulated {count.core}",
        "Instructions a token": f"{count.per_token:,}",
        "Instructions by part": "; ".join(shown),
    }


def _times(latency: Latency) -> dict[str, object]:
    remark = ", emulated" if latency.emulated else ""
    return {
        "Latency": f"{seconds(latency.median_s)} for {counted(latency.tokens, 'token')}{remark}",
        "Real-time factor": latency.real_time_factor and f"{latency.real_time_factor:.3g}{remark}",
        "Tokens a second": latency.tokens_per_s and f"{latency.tokens_per_s:,.1f}{remark}",
        "Time to first token": latency.first_token_s and f"{seconds(latency.first_token_s)}{remark}",
        "Requests": request_times(latency),
        "Busy samples": _busy(latency),
    }


def _busy(latency: Latency) -> str | None:
    marks = [mark for process in latency.processes for mark in process.busy]
    if latency.emulated or not any(marks):
        return None
    if latency.busy:
        return "all were taken on a busy machine, so these times give no verdict and no change point"
    return f"{sum(marks)} of {len(marks)} were taken on a busy machine, and are left out"
