"""A report as files. Each is made from the report alone, so the same report gives the same bytes."""

from pathlib import Path

from ...errors import UsageError
from ...support.cache import write_atomically
from ..report import Report
from .html import as_html
from .junit import as_junit
from .markdown import as_markdown


def as_json(report: Report) -> str:
    return report.model_dump_json(indent=1) + "\n"


FILES = {"report.html": as_html, "report.md": as_markdown, "report.json": as_json, "junit.xml": as_junit}


def write_report(report: Report, folder: Path) -> list[Path]:
    try:
        for name, render in FILES.items():
            write_atomically(folder / name, render(report).encode())
    except OSError as error:
        raise UsageError(f"cannot write the report to {folder}: {error.strerror}; choose another folder") from None
    return [folder / name for name in FILES]
