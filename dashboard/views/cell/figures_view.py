"""The Cell page's figures. In reduced precision, what the verdict rests on stands apart from what rounding cost."""

import streamlit as st

from decodebench.compare import wording
from decodebench.schema import Cell

from ...ui import markup
from ...ui.markup import write


def show(cell: Cell) -> None:
    figures = wording.error_rates(cell) | wording.closeness(cell)
    remark = "Over all the cell's items, with 95% intervals in brackets."
    if cell.normaliser == "plain":
        remark = "These errors were counted without Whisper's normalisers. Compare and Trends count them again."
    if not cell.twin:
        _section("Figures", figures, remark)
        return
    left, right = st.columns(2)
    with left:
        about = "The verdict rests on these: the target against its twin, the reference with the weights that ship."
        _section("Is the runtime right?", wording.against_the_twin(cell), about)
    with right:
        about = "Against the fp32 checkpoint, and no part of the verdict. "
        about += "The cell fails, so they include the cost of its fault. " if cell.status == "fail" else ""
        _section("Cost of rounding", figures, about + remark)


def _section(title: str, figures: dict[str, str], remark: str) -> None:
    if figures:
        st.subheader(title, anchor=False)
        write(markup.facts({name[0].upper() + name[1:]: value for name, value in figures.items()}))
        markup.note(remark)
