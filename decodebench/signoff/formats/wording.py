"""Words and figures that the formats share."""

from ...compare import wording
from ...support.text import megabytes, percent, seconds
from ..limits import is_merely_untested
from ..policy import MEASURES
from ..report import Entry, LimitCheck, Reason, Report

MOST_LINKS = 8
HEADINGS = BROKE, CHANGED, COSTLIER, MISSING = (
    "What broke",
    "Outputs that changed",
    "Slower or larger",
    "What is missing",
)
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
    if report.head and report.head.revision.is_dirty:
        name += " with uncommitted changes"
    return f"{name} against {report.base.name}" if report.base else name


def heading_of(reason: Reason) -> str:
    if reason.effect == "incomplete":
        return CHANGED if reason.code == "changed-output" else MISSING
    is_limit = reason.code in MEASURES and not any(word in reason.code for word in ("wer", "accuracy"))
    return COSTLIER if is_limit or reason.code == "forward-calls" else BROKE


def costs(report: Report) -> list[str]:
    """A line on time and memory for each cell that has paired timing."""
    lines = []
    for timed in (each for each in report.latency if each.change.basis == "remeasured"):
        change = timed.change
        figures = [f"time {change.ratio:.2f}×"]
        figures += [f"memory {' → '.join(map(megabytes, change.memory))}"] if change.memory else []
        figures += [f"loading {' → '.join(map(seconds, change.load_s))}"] if change.load_s else []
        lines.append(f"{timed.workload} on {timed.target}: {', '.join(figures)}")
    return lines


def changed_outputs(report: Report) -> dict[str, tuple[wording.Pieces, wording.Pieces]]:
    alike = wording.alike_outputs(report.outputs)
    return {where: wording.differing_words(each.base, each.head, whole=False) for where, each in alike.items()}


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
    if reason.allowance:
        ways.append(f'To accept this, add "{reason.allowance}" to signoff.allow.')
    return " ".join(filter(None, ways))


def entries_of(reason: Reason, report: Report) -> list[Entry]:
    """The first few of its cells."""
    return [entry for entry in report.matrix if (entry.workload, entry.target) in reason.places][:MOST_LINKS]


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
