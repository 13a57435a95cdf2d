"""A verdict in the terminal: what is wrong, what was not tested, and the one next step."""

from pathlib import Path
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from ..defaults import DEFAULT_FILE
from ..signoff.formats import wording
from ..signoff.report import Reason, Report
from .diffs import output_lines
from .terminal import plain

STYLES = {"go": "bold green", "no-go": "bold red", "incomplete": "bold yellow"}
FIRST_STEP = "`quick` only samples the backends. To sign off your own models and targets, run `decodebench init`."


def conclude(report: Report, out: Path | None, as_json: bool) -> NoReturn:
    console = Console(stderr=as_json, highlight=False, soft_wrap=True)
    console.print(plain(report.verdict, STYLES[report.verdict]) + plain(f": {wording.title(report)}. {report.summary}"))
    for heading, lines in _sections(report).items():
        if lines:
            console.print(plain(""), plain(heading, "bold"), *lines, sep="\n")
    if out:
        console.print(plain(""), plain(f"Report: {out / 'report.html'}"), sep="\n")
    if report.verdict == "incomplete" and report.suite == "quick" and not Path(DEFAULT_FILE).exists():
        console.print(plain(""), plain(f"Next: {FIRST_STEP}", "bold"), sep="\n")
    elif report.reasons:
        first = report.reasons[0]
        step = [plain(f"Next: {wording.advice(first)}".rstrip(), "bold"), plain(f"  {first.command}".rstrip())]
        console.print(plain(""), *filter(None, step), sep="\n")
    if as_json:
        typer.echo(report.model_dump_json().encode())
    raise typer.Exit(report.exit_code)


def _sections(report: Report) -> dict[str, list[Text]]:
    sections: dict[str, list[Text]] = {heading: [] for heading in wording.HEADINGS}
    for reason in report.reasons:
        sections[wording.heading_of(reason)] += _lines(reason)
    sections[wording.CHANGED] = output_lines(report.outputs)
    notes = {"Paired timing": wording.costs(report), "Not tested": report.not_tested, "Also note": report.remarks}
    sections |= {heading: [plain(f"  {line}") for line in lines] for heading, lines in notes.items()}
    waivers = "\n\n".join(reason.waiver for reason in report.reasons if reason.waiver)
    heading = "To release in spite of this, add these to the suite, with a reason and an owner"
    return sections | {heading: [plain(line, "dim") for line in waivers.splitlines()]}


def _lines(reason: Reason) -> list[Text]:
    detail = reason.cause or (wording.advice(reason) if reason.allowance else "")
    return [plain(f"  {reason.headline}"), *([plain(f"    {detail}", "dim")] if detail else [])]
