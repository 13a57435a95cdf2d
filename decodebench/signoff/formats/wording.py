"""Words and figures that the formats share."""

import json
from datetime import timedelta

from ...compare import wording
from ...support.text import listed, percent, seconds
from ..limits import is_merely_untested
from ..report import Entry, LimitCheck, Reason, Report

MOST_IDS, MOST_LINKS = 4, 8
WAIVED_DAYS = 30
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


def suites(report: Report) -> str:
    """Empty for a release of one suite."""
    verdicts = ", ".join(f"{each.suite} is {each.verdict}" for each in report.suites)
    return f"The worst of {len(report.suites)} suites rules: {verdicts}." if report.other_suites else ""


def revision(report: Report) -> str:
    if report.head is None:
        return ""
    measured = report.head.revision
    source = f"commit {measured.commit[:10]}" if measured.commit else "no commit"
    if measured.is_dirty:
        source += " with uncommitted changes"
    return ", ".join([source, *measured.pins])


def advice(reason: Reason) -> str:
    """What to do, apart from any command."""
    ways = [reason.fix]
    if reason.ids:
        rest = " (report.json has them all)" if len(reason.ids) > MOST_IDS else ""
        ways.append(f"A waiver would name {listed(reason.ids, MOST_IDS)}{rest}.")
    if reason.allowance:
        ways.append(f'To accept this, add "{reason.allowance}" to signoff.allow.')
    return " ".join(filter(None, ways))


def entries_of(reason: Reason, report: Report) -> list[Entry]:
    """The first few of its cells."""
    return [entry for entry in report.matrix if (entry.workload, entry.target) in reason.places][:MOST_LINKS]


def waiver(reason: Reason, report: Report) -> str:
    """To paste into the suite, which is refused until the reason and owner are filled in. Empty if none applies."""
    if not reason.ids:
        return ""
    expires = report.date + timedelta(days=WAIVED_DAYS)
    return f'[[signoff.waivers]]\nfindings = {json.dumps(reason.ids)}\nreason = ""\nowner = ""\nexpires = {expires}'


def figures(entry: Entry) -> list[str]:
    cell = entry.cell
    if cell is None or cell.status in ("error", "skipped"):
        return [cell.status] if cell and entry.required else []
    found = [] if cell.token_accuracy is None else [f"tokens {percent(cell.token_accuracy)}"]
    found += [f"{name} {rate}" for name, rate in wording.error_rates(cell).items()]
    if cell.latency:
        time = seconds(cell.latency.median_s)
        if cell.latency.busy:
            time += " on a busy machine"
        found.append(f"{time} emulated" if cell.latency.emulated else time)
    if cell.instructions:
        found.append(f"{wording.instructions(cell.instructions.per_token)} instructions a token")
    if unobserved := wording.unobserved(cell):
        found.append(unobserved)
    return found


def status(entry: Entry) -> str:
    text = f"{MARKS[entry.outcome]} {entry.outcome}"
    unobserved = entry.cell and wording.unobserved(entry.cell)
    return f"{text} ({unobserved})" if unobserved else text


def approximations(report: Report) -> list[tuple[Entry, str]]:
    """How close each reduced-precision or sampled cell is to the reference."""
    found = ((entry, wording.approximation(entry.cell)) for entry in report.matrix if entry.cell)
    return [(entry, "; ".join(figures)) for entry, figures in found if figures]


def limits(report: Report) -> list[LimitCheck]:
    """The written ones first, and none that "Not tested" lists."""
    shown = [check for check in report.limits if not is_merely_untested(check)]
    return sorted(shown, key=lambda check: not check.written)


def instruction_limits(report: Report) -> list[tuple[LimitCheck, str]]:
    """Each with its outcome and figure, those that are not met first."""
    own = [check for check in limits(report) if check.measure == "max_instruction_ratio"]
    own.sort(key=lambda check: check.outcome == "met")
    return [(check, f"{'waived' if check.waiver else check.outcome}, {check.detail}") for check in own]


def grid(report: Report) -> tuple[list[str], dict[str, list[Entry]]]:
    """The targets, and each workload's entries in their order."""
    rows: dict[str, list[Entry]] = {}
    for entry in report.matrix:
        rows.setdefault(entry.workload, []).append(entry)
    return list(dict.fromkeys(entry.target for entry in report.matrix)), rows
