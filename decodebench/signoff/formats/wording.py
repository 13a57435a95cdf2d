"""Words and figures that the formats share."""

from ...support.text import listed, percent, seconds
from ..report import Entry, Reason, Report

MOST_IDS = 4
MARKS = {
    "pass": "✓",
    "waived": "≈",
    "fail": "✗",
    "missing": "?",
    "error": "!",
    "skipped": "–",
    "excluded": "–",
    "not run": "–",
}
MEANINGS = {
    "go": "The evidence is complete and meets the policy.",
    "no-go": "The release is blocked.",
    "incomplete": "Nothing has failed, but the evidence is not complete.",
}


def title(report: Report) -> str:
    name = report.head.name if report.head else report.suite
    return f"{name} against {report.base.name}" if report.base else name


def advice(reason: Reason) -> str:
    """What to do, apart from any command."""
    ways = [reason.fix]
    if reason.ids:
        rest = " (report.json has them all)" if len(reason.ids) > MOST_IDS else ""
        ways.append(f"A waiver would name {listed(reason.ids, MOST_IDS)}{rest}.")
    if reason.allowance:
        ways.append(f'To accept this, add "{reason.allowance}" to signoff.allow.')
    return " ".join(filter(None, ways))


def figures(entry: Entry) -> list[str]:
    cell = entry.cell
    if cell is None or cell.status in ("error", "skipped"):
        return [cell.status] if cell and entry.required else []
    rates = {"tokens": cell.token_accuracy, "WER": cell.wer, "CER": cell.cer}
    found = [f"{name} {percent(share)}" for name, share in rates.items() if share is not None]
    if cell.latency:
        time = seconds(cell.latency.median_s)
        found.append(f"{time} emulated" if cell.latency.emulated else time)
    return found


def grid(report: Report) -> tuple[list[str], dict[str, list[Entry]]]:
    """The targets, and each workload's entries in their order."""
    rows: dict[str, list[Entry]] = {}
    for entry in report.matrix:
        rows.setdefault(entry.workload, []).append(entry)
    return list(dict.fromkeys(entry.target for entry in report.matrix)), rows
