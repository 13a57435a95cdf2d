"""The report for a pull-request comment."""

import re

from ...support.text import visible
from ..report import Fault, Reason, Report
from .wording import MARKS, MEANINGS, advice, grid, title

MOST_BYTES = 60_000  # GitHub takes 65,536 characters
MOST_LISTED = 12
LONGEST_TEXT = 400


def as_markdown(report: Report) -> str:
    heading = [
        f"## Sign-off: {report.verdict}",
        f"{_text(title(report))}, {report.date}. {MEANINGS[report.verdict]} {report.summary}",
    ]
    targets, rows = grid(report)
    table = [["", *map(_text, targets)], ["---"] * (len(targets) + 1)]
    table += [[_text(name), *(f"{MARKS[each.outcome]} {each.outcome}" for each in row)] for name, row in rows.items()]
    slower = [each for each in report.latency if each.change.verdict in ("slower", "faster") and each.change.interval]
    sections = [
        _list("Why", list(map(_reason, report.reasons))),
        _list("Not tested", list(map(_text, report.not_tested))),
        _list("Also note", list(map(_text, report.remarks))),
        "\n".join(f"| {' | '.join(row)} |" for row in table) if rows else "",
        _list("Findings", list(map(_fault, report.faults + report.fixed))),
        _list(
            "Latency against the base",
            [
                _text(f"{each.workload} on {each.target}: {each.change.verdict}, {each.change.ratio:.2f}× ")
                + "({:.2f} to {:.2f})".format(*each.change.interval or ())
                for each in slower
            ],
        ),
    ]
    kept, room = heading, MOST_BYTES - len("".join(heading).encode())
    for section in filter(None, sections):
        fits = len(section.encode()) <= room
        kept.append(section if fits else "A section is too long for a comment: see report.html.")
        room -= len(section.encode()) * fits
    return "\n\n".join(kept) + "\n"


def _list(heading: str, entries: list[str]) -> str:
    more = [f"and {len(entries) - MOST_LISTED} more in report.html"] * (len(entries) > MOST_LISTED)
    return f"### {heading}\n\n" + "\n".join(f"- {each}" for each in entries[:MOST_LISTED] + more) if entries else ""


def _reason(reason: Reason) -> str:
    parts = [f"**{reason.effect}** {_text(reason.headline)}", _text(f"{reason.cause} {advice(reason)}".strip())]
    return "\\\n  ".join(filter(None, [*parts, reason.command and _code(reason.command)]))


def _fault(fault: Fault) -> str:
    state = "waived" if fault.waiver else fault.change or ("open" if fault.required else "not required")
    where = f"{fault.workload} on {fault.target}" + f", item {fault.finding.item}" * (fault.finding.item is not None)
    return f"**{state}** `{fault.id}` {fault.finding.kind}, {_text(f'{where}: {fault.finding.message}')}"


def _text(text: str) -> str:
    """Escaping does not stop GitHub from linking an address, a mention or an issue, so those go into code spans."""
    text = visible(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")
    parts = re.split(r"([^\s|]*(?:@|://|www\.|#\d)[^\s|]*)", text)
    escaped = (re.sub(r"([\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)])", r"\\\1", p) for p in parts)
    return "".join(_code(part) if at % 2 else safe for at, (part, safe) in enumerate(zip(parts, escaped, strict=True)))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return f"{fence}{padding}{visible(text)}{padding}{fence}"
