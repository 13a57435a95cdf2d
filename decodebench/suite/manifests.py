"""Lists of clips and prompts, as spreadsheets and data sets write them."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..support.validation import read_lines

# The names that each column goes by, the most specific first.
COLUMNS = {
    "audio": ("audio", "audio_filepath", "audio_path", "audio_file", "file_name", "filename", "path", "file", "wav"),
    "text": ("text", "transcript", "transcription", "sentence"),
    "language": ("language", "lang", "locale"),
    "prompt": ("prompt", "text", "ids", "input_ids"),
}
JSON_LINES = (".jsonl", ".ndjson", ".json")
TABLES = (".csv", ".tsv", ".txt")
HEADER_WITHIN_LINES = 20


@dataclass(frozen=True)
class Row:
    where: str  # file and line
    cells: dict[str, Any]
    problem: str | None = None

    def get(self, column: str) -> Any:
        return next((self.cells[name] for name in COLUMNS[column] if self.cells.get(name) not in (None, "")), None)


def read_rows(path: Path) -> Iterator[Row]:
    """A manifest's rows, read lazily so that a caller can stop at a limit."""
    return _json_rows(path) if path.suffix.lower() in JSON_LINES else _table_rows(path)


def json_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the location, such as "log.jsonl, line 3", and the row for each line of a JSON Lines file.

    Keys come in lower case. The first line that is not JSON raises a UsageError.
    """
    for row in _json_rows(path):
        if row.problem:
            raise UsageError(f"{row.where}: {row.problem}")
        yield row.where, row.cells


def filled_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yields the location and the text of each line that is not blank."""
    for number, line in enumerate(read_lines(path), 1):
        if not line.isspace():
            yield f"{path.name}, line {number}", line.removesuffix("\n")


def _column_name(written: str) -> str:
    return written.strip().strip('"').strip().lower().replace(" ", "_").replace("-", "_")


def _json_rows(path: Path) -> Iterator[Row]:
    for where, line in filled_lines(path):
        try:
            value = json.loads(line.removeprefix("\ufeff"))  # files that were joined keep their byte-order marks
        except (ValueError, RecursionError) as error:
            yield Row(where, {}, f"not JSON ({error}); each line must hold one whole object")
            continue
        cells = value if isinstance(value, dict) else {"prompt": value}
        yield Row(where, {_column_name(key): cell for key, cell in cells.items()})


def _table_rows(path: Path) -> Iterator[Row]:
    lines = read_lines(path)
    top = list(islice(lines, HEADER_WITHIN_LINES))
    start, separator, header = _find_header(path, top)
    if repeated := [name for names in COLUMNS.values() for name in names if header.count(name) > 1]:
        raise UsageError(f"{path.name}, line {start}: two columns are named {repeated[0]!r}; rename one")
    # Data sets write tab-separated files without quoting, so a sentence may open with a lone quotation mark.
    quoting = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
    body = chain(top[start:], lines)
    reader = csv.reader(body, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True)  # type: ignore[arg-type]
    number = start + 1
    fix = "remove the tab from its text" if separator == "\t" else f"quote text that holds a {separator!r}"
    try:
        for cells in reader:
            where, number = f"{path.name}, line {number}", start + reader.line_num + 1
            cells = [_unquoted(cell.strip()) if separator == "\t" else cell.strip() for cell in cells]
            if separator == "\t" and len(cells) != len(header) and any(cell.count('"') % 2 for cell in cells):
                yield Row(where, {}, "a quoted cell holds a tab or a line break; remove that, or save the file as CSV")
            elif any(cells[len(header) :]):
                yield Row(where, {}, f"more cells than the header has; {fix}")
            elif any(cells) and [_column_name(cell) for cell in cells] != header:
                yield Row(where, dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise UsageError(f"{path.name}, line {number}: {error}; check its quotation marks") from None


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The line number of the header, its separator and its names. A title or blank rows may stand above it."""
    found = []
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            names = [_column_name(name) for name in line.split(separator)]
            if set(names) & set(COLUMNS["audio"]):
                known = sum(bool(set(names) & set(COLUMNS[column])) for column in ("text", "language"))
                found.append((-known, number, -len(names), separator, names))
    if not found:
        raise UsageError(
            f"{path.name} has no header row with an audio column; name one of {', '.join(COLUMNS['audio'])}"
        )
    _, number, _, separator, names = min(found)
    return number, separator, names
