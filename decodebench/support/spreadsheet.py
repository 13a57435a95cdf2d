"""CSV that is safe to open in a spreadsheet. Tables hold prompts and model output, which may read as formulas."""

import pandas as pd

# Spreadsheets skip leading white space before they look for a formula, and some take the full-width signs too.
FORMULA_SIGNS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def to_csv(frame: pd.DataFrame) -> bytes:
    """Without the index. The byte-order mark makes Excel read Chinese as UTF-8."""
    inert = frame.astype(object).map(_inert).rename(columns=_inert)
    return inert.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig", errors="backslashreplace")


def _inert(value: object) -> object:
    """Text that could run as a formula gets a leading apostrophe. Numbers stay numbers, negative ones too."""
    if isinstance(value, str) and (value.startswith(("\t", "\r")) or value.lstrip().startswith(FORMULA_SIGNS)):
        return "'" + value
    return value
