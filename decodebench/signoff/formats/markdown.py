"""The report for a pull-request comment."""

from textwrap import indent

from ...compare.wording import Pieces
from ...support.markdown import as_code, as_text
from ..report import Failure, Reason, Report
from . import wording
from .wording import MEANINGS, advice, approximations, grid, instruction_limits, status, title

MOST_BYTES = 60_000  # GitHub takes 65,536 characters
MOST_LISTED = 12
LONGEST_WAIVER = 2_000


def as_markdown(report: Report) -> str:
    headline = f"## Sign-off: {report.verdict}"
    heading = [headline, f"{as_text(title(report))}, {report.date}. {MEANINGS[report.verdict]} {report.summary}"]
    targets, rows = grid(report)
    table = [["", *map(as_text, targets)], ["---"] * (len(targets) + 1)]
    table += [[as_text(name), *map(status, row)] for name, row in rows.items()]
    sections = [
        _list("Why", list(map(_reason, report.reasons))),
        _list(wording.CHANGED, [_diff(*each) for each in wording.changed_outputs(report).items()]),
        _list("Not tested", list(map(as_text, report.not_tested))),
        _list("Also note", list(map(as_text, report.remarks))),
        "\n".join(f"| {' | '.join(row)} |" for row in table) if rows else "",
        _list("Findings", list(map(_failure, report.faults + report.fixed))),
        _list("Paired timing", list(map(as_text, wording.costs(report)))),
        _list(
            "Instructions against the base",
            [as_text(f"{each.workload} on {each.target}: {text}") for each, text in instruction_limits(report)],
        ),
        _list(
            "Closeness to the reference",
            [as_text(f"{each.workload} on {each.target}: {text}") for each, text in approximations(report)],
        ),
    ]
    kept, room = heading, MOST_BYTES - len("".join(heading).encode())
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


def _diff(where: str, sides: tuple[Pieces, Pieces]) -> str:
    before, after = (as_code("".join(text for text, _ in pieces) or " ") for pieces in sides)
    return "\\\n  ".join([as_text(where), f"was {before}", f"now {after}"])


def _reason(reason: Reason) -> str:
    parts = [f"**{reason.effect}** {as_text(reason.headline)}", as_text(f"{reason.cause} {advice(reason)}".strip())]
    text = "\\\n  ".join(filter(None, [*parts, reason.command and as_code(reason.command)]))
    if 0 < len(reason.waiver) <= LONGEST_WAIVER:  # each of its lines begins with a key, so none can end the block
        text += indent(f"\n```toml\n{reason.waiver}\n```", "  ")
    return text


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
    return f"**{state}** {failure.finding.kind}, {as_text(f'{where}: {failure.finding.message}')}"
