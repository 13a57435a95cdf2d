"""CSV that is safe to open in a spreadsheet. Tables hold prompts and model output, which may read as formulas."""

import csv
import io
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# Spreadsheets skip leading white space before they look for a formula, and some take the full-width signs too.
FORMULA_SIGNS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def to_csv(frame: "pd.DataFrame") -> bytes:
    """The frame as CSV, without its index. The byte-order mark makes Excel read Chinese as UTF-8."""
    inert = frame.astype(object).map(_inert).rename(columns=_inert)
    return inert.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig", errors="backslashreplace")


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """Some rows of a table as CSV text, with None as an empty field."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(value: object) -> object:
    """Text that could run as a formula gets a leading apostrophe. Numbers stay numbers, negative ones too."""
    if isinstance(value, str) and (value.startswith(("\t", "\r")) or value.lstrip().startswith(FORMULA_SIGNS)):
        return "'" + value
    return value
