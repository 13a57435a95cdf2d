"""The report for a pull-request comment."""

import re

from ...support.text import visible
from ..report import Failure, Reason, Report, Timed
from .wording import MEANINGS, advice, approximations, grid, instruction_limits, status, suites, title

MOST_BYTES = 60_000  # GitHub takes 65,536 characters
MOST_LISTED = 12
LONGEST_TEXT = 400
LINKED = re.compile(r"([^\s|]*(?:@|://|www\.|#\d)[^\s|]*)")
# Markup anywhere, an underscore at a word's edge, and what would open a list or underline a heading.
MARKUP = re.compile(r"([\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)])")


def as_markdown(report: Report) -> str:
    if not report.other_suites:
        return _suite(report, f"## Sign-off: {report.verdict}", MOST_BYTES)
    room = MOST_BYTES // len(report.suites)
    parts = [_suite(each, f"## {_text(each.suite)}: {each.verdict}", room) for each in report.suites]
    return "\n".join([f"## Sign-off: {report.verdict}\n\n{_text(suites(report))}\n", *parts])


def _suite(report: Report, headline: str, most_bytes: int) -> str:
    heading = [headline, f"{_text(title(report))}, {report.date}. {MEANINGS[report.verdict]} {report.summary}"]
    targets, rows = grid(report)
    table = [["", *map(_text, targets)], ["---"] * (len(targets) + 1)]
    table += [[_text(name), *map(status, row)] for name, row in rows.items()]
    changed = [timed for timed in report.latency if timed.change.verdict in ("slower", "faster")]
    sections = [
        _list("Why", list(map(_reason, report.reasons))),
        _list("Not tested", list(map(_text, report.not_tested))),
        _list("Also note", list(map(_text, report.remarks))),
        "\n".join(f"| {' | '.join(row)} |" for row in table) if rows else "",
        _list("Findings", list(map(_failure, report.faults + report.fixed))),
        _list("Latency against the base", [_latency(timed) for timed in changed if timed.change.interval]),
        _list(
            "Instructions against the base",
            [_text(f"{each.workload} on {each.target}: {text}") for each, text in instruction_limits(report)],
        ),
        _list(
            "Closeness to the reference",
            [_text(f"{each.workload} on {each.target}: {text}") for each, text in approximations(report)],
        ),
    ]
    kept, room = heading, most_bytes - len("".join(heading).encode())
    for section in filter(None, sections):
        size = len(section.encode())
        if size <= room:
            kept.append(section)
            room -= size
        else:
            kept.append("A section is too long for a comment: see report.html.")
    return "\n\n".join(kept) + "\n"


def _list(heading: str, entries: list[str]) -> str:
    if not entries:
        return ""
    if len(entries) > MOST_LISTED:
        entries = [*entries[:MOST_LISTED], f"and {len(entries) - MOST_LISTED} more in report.html"]
    return f"### {heading}\n\n" + "\n".join(f"- {each}" for each in entries)


def _latency(timed: Timed) -> str:
    change = timed.change
    assert change.interval
    low, high = change.interval
    summary = _text(f"{timed.workload} on {timed.target}: {change.verdict}, {change.ratio:.2f}× ")
    return f"{summary}({low:.2f} to {high:.2f})"


def _reason(reason: Reason) -> str:
    parts = [f"**{reason.effect}** {_text(reason.headline)}", _text(f"{reason.cause} {advice(reason)}".strip())]
    return "\\\n  ".join(filter(None, [*parts, reason.command and _code(reason.command)]))


def _failure(failure: Failure) -> str:
    if failure.waiver:
        state = "waived"
    elif failure.change:
        state = failure.change
    else:
        state = "open" if failure.required else "not required"
    where = f"{failure.workload} on {failure.target}"
    if failure.finding.item is not None:
        where += f", item {failure.finding.item}"
    return f"**{state}** `{failure.id}` {failure.finding.kind}, {_text(f'{where}: {failure.finding.message}')}"


def _text(text: str) -> str:
    """Escaping does not stop GitHub from linking an address, a mention or an issue, so those go into code spans."""
    text = visible(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")
    parts = LINKED.split(text)  # every second part is a match
    return "".join(_code(part) if at % 2 else MARKUP.sub(r"\\\1", part) for at, part in enumerate(parts))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{visible(text)}{padding}{fence}"
