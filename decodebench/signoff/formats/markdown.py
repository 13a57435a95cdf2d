"""The report for a pull-request comment."""

from textwrap import indent

from ...support.markdown import as_code, as_text
from ..report import Failure, Reason, Report, Timed
from .wording import MEANINGS, advice, approximations, grid, instruction_limits, status, suites, title, waiver

MOST_BYTES = 60_000  # GitHub takes 65,536 characters
MOST_LISTED = 12


def as_markdown(report: Report) -> str:
    if not report.other_suites:
        return _suite(report, f"## Sign-off: {report.verdict}", MOST_BYTES)
    room = MOST_BYTES // len(report.suites)
    parts = [_suite(each, f"## {as_text(each.suite)}: {each.verdict}", room) for each in report.suites]
    return "\n".join([f"## Sign-off: {report.verdict}\n\n{as_text(suites(report))}\n", *parts])


def _suite(report: Report, headline: str, most_bytes: int) -> str:
    heading = [headline, f"{as_text(title(report))}, {report.date}. {MEANINGS[report.verdict]} {report.summary}"]
    targets, rows = grid(report)
    table = [["", *map(as_text, targets)], ["---"] * (len(targets) + 1)]
    table += [[as_text(name), *map(status, row)] for name, row in rows.items()]
    changed = [timed for timed in report.latency if timed.change.verdict in ("slower", "faster")]
    sections = [
        _list("Why", [_reason(each, report) for each in report.reasons]),
        _list("Not tested", list(map(as_text, report.not_tested))),
        _list("Also note", list(map(as_text, report.remarks))),
        "\n".join(f"| {' | '.join(row)} |" for row in table) if rows else "",
        _list("Findings", list(map(_failure, report.faults + report.fixed))),
        _list("Latency against the base", [_latency(timed) for timed in changed if timed.change.interval]),
        _list(
            "Instructions against the base",
            [as_text(f"{each.workload} on {each.target}: {text}") for each, text in instruction_limits(report)],
        ),
        _list(
            "Closeness to the reference",
            [as_text(f"{each.workload} on {each.target}: {text}") for each, text in approximations(report)],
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
    summary = as_text(f"{timed.workload} on {timed.target}: {change.verdict}, {change.ratio:.2f}× ")
    return f"{summary}({low:.2f} to {high:.2f})"


def _reason(reason: Reason, report: Report) -> str:
    parts = [f"**{reason.effect}** {as_text(reason.headline)}", as_text(f"{reason.cause} {advice(reason)}".strip())]
    text = "\\\n  ".join(filter(None, [*parts, reason.command and as_code(reason.command)]))
    if 0 < len(reason.ids) <= MOST_LISTED:
        text += indent(f"\n```toml\n{waiver(reason, report)}\n```", "  ")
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
    return f"**{state}** `{failure.id}` {failure.finding.kind}, {as_text(f'{where}: {failure.finding.message}')}"
