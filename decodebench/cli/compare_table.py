"""A comparison in the terminal."""

from collections import Counter, defaultdict

from rich import box
from rich.table import Table
from rich.text import Text

from ..compare import CellComparison, Comparison, Difference, InstructionChange, LatencyChange, Quality
from ..compare.wording import summary_of
from ..support.text import points
from .diffs import output_lines
from .terminal import MOST_SHOWN, console_on, plain

FINDING_STYLES = {"new": "red", "persisting": "yellow", "unverified": "yellow", "fixed": "green"}
VERDICT_STYLES = {
    "slower": "red",
    "faster": "green",
    "more": "red",
    "fewer": "green",
    "same": "",
    "inconclusive": "dim",
}
WIDEST_SHOWN = 100  # an interval beyond this says nothing


def print_comparison(result: Comparison, base: str, head: str, remeasured: bool, stderr: bool = False) -> None:
    console = console_on(stderr)
    console.print(_table(result))
    for line in (*_remarks(result), *(line for cell in result.cells for line in _details(cell))):
        console.print(line, soft_wrap=True)
    console.print(plain(f"{base} → {head}: {summary_of(result)}", "bold"), soft_wrap=True)
    changes = [cell.latency for cell in result.cells if cell.latency]
    if not remeasured and any(change.remeasurable and change.verdict == "inconclusive" for change in changes):
        console.print("Add --remeasure for a verdict on latency.")


def _table(result: Comparison) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in ("workload", "target", "status", "findings", "errors", "latency"):
        table.add_column(name, overflow="fold")
    any_counted = any(cell.instructions for cell in result.cells)
    if any_counted:
        table.add_column("instructions", overflow="fold")
    for cell in result.cells:
        counts = ((len(getattr(cell, group)), group, style) for group, style in FINDING_STYLES.items())
        errors = (_errors(each) for each in cell.quality if each.measure != "token_error_rate")
        row: list[Text | str] = [
            plain(cell.workload),
            plain(cell.target),
            f"{cell.base_status or 'absent'} → {cell.head_status or 'absent'}",
            Text(", ").join(Text(f"{count} {group}", style) for count, group, style in counts if count),
            Text(", ").join(errors),
            _latency(cell.latency) if cell.latency else "",
        ]
        if any_counted:
            row.append(instruction_verdict(cell.instructions))
        table.add_row(*row)
    return table


def _errors(quality: Quality) -> Text:
    text = Text(f"{quality.measure.upper()} {quality.base:.1%} → {quality.head:.1%}")
    if quality.regressed or quality.clips_needed:
        text.stylize("red" if quality.regressed else "yellow")
    if quality.interval and any(quality.interval):
        text.append(f" [{points(quality.interval)}]")
    return text


def instruction_verdict(change: InstructionChange | None) -> Text:
    if change is None:
        return Text("")
    style = "yellow" if change.suspect or change.lost else VERDICT_STYLES[change.verdict]
    return Text(f"{change.verdict} {change.figure}".rstrip(), style)


def _latency(change: LatencyChange) -> Text:
    text = Text(change.verdict, VERDICT_STYLES[change.verdict])
    if change.ratio is not None:
        text.append(f" {change.ratio:.2f}×")
    if change.interval and change.interval[1] < WIDEST_SHOWN:
        text.append(f" [{change.interval[0]:.2f}, {change.interval[1]:.2f}]")
    return text


def _remarks(result: Comparison) -> list[Text]:
    """Each remark once, with the cells that it is true of."""
    remarks: dict[tuple[str, str], list[CellComparison]] = defaultdict(list)  # by text and style
    for cell in result.cells:
        for difference in cell.differences:
            # A reference that moved changes what every token finding means.
            style = "yellow" if difference.aspect == "reference" else "dim"
            remarks[_difference(difference), style].append(cell)
        if cell.latency:
            remarks[f"latency: {cell.latency.reason}", "dim"].append(cell)
        if cell.instructions:
            remarks[f"instructions: {cell.instructions.reason}", "dim"].append(cell)
        if cell.gap:
            remarks[f"not measured: {cell.gap}", "yellow"].append(cell)
    totals = Counter(cell.target for cell in result.cells)
    lines = []
    for (text, style), cells in remarks.items():
        counts = Counter(cell.target for cell in cells)
        names = dict.fromkeys(
            cell.target if counts[cell.target] == totals[cell.target] else f"{cell.workload} on {cell.target}"
            for cell in cells
        )
        where = "" if len(cells) == len(result.cells) else f" ({', '.join(names)})"
        lines.append(plain(text + where, style))
    return lines


def _difference(difference: Difference) -> str:
    what = difference.name if difference.aspect == "version" else f"{difference.aspect} {difference.name}".strip()
    return f"{what}: {difference.base or 'none'} → {difference.head or 'none'}"


def _details(cell: CellComparison) -> list[Text]:
    lines = []
    for group, style in FINDING_STYLES.items():
        findings = getattr(cell, group)
        for finding in findings[:MOST_SHOWN]:
            item = "" if finding.item is None else f", item {finding.item}"
            lines.append(Text(f"  {group} ", style) + plain(f"{finding.kind}{item}: {finding.message}"))
        if len(findings) > MOST_SHOWN:
            lines.append(Text(f"  and {len(findings) - MOST_SHOWN} more {group}: see --json", "dim"))
    lines += output_lines(cell.outputs)
    lines += [plain(f"  {text}", "red") for text in cell.worse_figures]
    lines += [plain(f"  {text}", "yellow") for text in cell.doubts]
    if cell.new and cell.new[0].reproduce:
        lines.append(plain(f"  reproduce: {cell.new[0].reproduce}", "dim"))
    return [plain(f"{cell.workload} on {cell.target}", "bold"), *lines] if lines else []
