"""decodebench signoff"""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..defaults import DEFAULT_FILE, DEFAULT_STORE
from . import options

if TYPE_CHECKING:
    from rich.console import Console

    from ..signoff.report import Report

STYLES = {"go": "bold green", "no-go": "bold red", "incomplete": "bold yellow"}
FIRST_STEP = "Next: `quick` only samples the backends. To sign off your own models and targets, run `decodebench init`."


def signoff(
    head: Annotated[str | None, typer.Argument(help="A label, run id, commit or tag. Default: the latest run.")] = None,
    base: Annotated[
        str | None, typer.Option("--base", help="The release to compare with. Default: the last one signed off.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", metavar="DIR", help="Write the report as HTML, Markdown, JSON and JUnit.")
    ] = None,
    suite: Annotated[
        str | None, typer.Option("--suite", help="Where a suite is now. Others of the release still count.")
    ] = None,
    ship: Annotated[
        list[Path] | None,
        typer.Option("--ship", metavar="FILE", help="A file that will ship, and must have been measured. Repeatable."),
    ] = None,
    date: Annotated[
        datetime | None,
        typer.Option("--date", formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="For waivers. Default: today, in UTC."),
    ] = None,
    record: Annotated[bool, typer.Option(help="Make a `go` the default base of later releases.")] = True,
    store: options.StoreFolder = DEFAULT_STORE,
    as_json: options.Json = False,
) -> None:
    """Give a release's verdict and report: go (exit 0), no-go (1) or incomplete (3)."""
    from ..api import sign_off

    report = sign_off(
        head, base=base, store=store, suite=suite, out=out, ship=ship or (), date=date and date.date(), record=record
    )
    _print(report, out, stderr=as_json)
    if as_json:
        typer.echo(report.model_dump_json().encode())
    raise typer.Exit(report.exit_code)


def _print(report: "Report", out: Path | None, stderr: bool) -> None:
    from rich.console import Console

    from ..signoff.formats.wording import suites
    from .terminal import plain

    console = Console(stderr=stderr, highlight=False, soft_wrap=True)
    if report.other_suites:
        console.print(plain(report.verdict, STYLES[report.verdict]) + plain(f": {suites(report)}"))
    for each in report.suites:
        if report.other_suites:
            console.print(plain(each.suite, "bold underline"))
        _print_suite(each, console)
    if out:
        console.print(plain(f"Report: {out / 'report.html'}"))
    if report.verdict == "incomplete" and report.suite == "quick.toml" and not Path(DEFAULT_FILE).exists():
        console.print(plain(FIRST_STEP, "bold"))


def _print_suite(report: "Report", console: "Console") -> None:
    from ..signoff.formats.wording import advice, title
    from .terminal import plain

    console.print(plain(report.verdict, STYLES[report.verdict]) + plain(f": {title(report)}. {report.summary}"))
    for reason in report.reasons:
        console.print(plain(f"  {reason.headline}"))
        for line in filter(None, (reason.cause, advice(reason), reason.command)):
            console.print(plain(f"    {line}", "dim"))
    for heading, lines in (("Not tested", report.not_tested), ("Also note", report.remarks)):
        if lines:
            console.print(plain(heading, "bold"), *(plain(f"  {line}") for line in lines), sep="\n")
