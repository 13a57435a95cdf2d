"""Gives runs that earlier releases stored the fields that they lack."""

from ..schema import Cell, Run

_CUT_SHORT = "not every item was measured"  # opened a note, before `Cell.cut_short` was a field


def migrated(run: Run) -> Run:
    return run.model_copy(update={"cells": list(map(_with_cut_short, run.cells))})


def _with_cut_short(cell: Cell) -> Cell:
    note = next((note for note in cell.notes if note.startswith(_CUT_SHORT)), None)
    return cell.model_copy(update={"cut_short": note}) if note and not cell.cut_short else cell
