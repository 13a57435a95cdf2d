"""A run in the terminal."""

from collections import Counter, defaultdict

from rich import box
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from ..compare import wording
from ..schema import Cell, Finding, Latency, Run
from ..schema.twins import RANGE_NOTE
from ..support.text import MARKS, listed, seconds
from .terminal import MOST_SHOWN, console_on, plain

UNOBSERVED_MARK, EMULATED_MARK, BUSY_MARK = "°", "*", "~"
COLUMN_GAP = 2


def print_run(run: Run, stderr: bool = False) -> None:
    """Details first, so that the matrix is what stays on the screen."""
    console = console_on(stderr)
    if (speeds := _speeds(run)).rows:
        console.print(speeds, "", sep="\n")
    lines = _remarks(run) + _figures(run)
    for cell in run.cells:
        lines += _findings(cell)
    for line in lines:
        console.print(line, soft_wrap=True)
    ran = {cell.target for cell in run.cells if cell.status != "skipped"}
    for targets in _side_by_side([cell for cell in run.cells if cell.target in ran], console.width):
        console.print("", _matrix(run, targets), sep="\n")
    statuses = Counter(cell.status for cell in run.cells)
    counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
    if idle := [cell.target for cell in run.cells if cell.target not in ran]:
        counts += f" (nothing ran on {listed(idle)})"
    title = "Interrupted run" if run.interrupted else "Run"
    console.print("", plain(f"{title} {run.id}: {counts or 'no cells'}", "bold"), sep="\n", soft_wrap=True)


def _side_by_side(cells: list[Cell], width: int) -> list[list[str]]:
    """The targets, in groups that fit the width without breaking a word."""
    room = width - max((len(cell.workload) for cell in cells), default=0)
    needs: dict[str, int] = {}
    for cell in cells:
        needed = max(len(cell.target), len(_summary(cell))) + COLUMN_GAP
        needs[cell.target] = max(needed, needs.get(cell.target, 0))
    groups: list[list[str]] = []
    for target in needs:
        if groups and sum(needs[each] for each in (*groups[-1], target)) <= room:
            groups[-1].append(target)
        else:
            groups.append([target])
    return groups


def _matrix(run: Run, targets: list[str]) -> Table:
    cells = {(cell.workload, cell.target): cell for cell in run.cells}
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for name in ("", *targets):
        table.add_column(plain(name), overflow="fold")
    for workload in dict.fromkeys(cell.workload for cell in run.cells):
        table.add_row(plain(workload), *(_summary(cells.get((workload, target))) for target in targets))
    return table


def _summary(cell: Cell | None) -> Text:
    if cell is None:
        return Text("")
    mark, style = MARKS[cell.state]
    text = Text(f"{mark} {cell.state}", style)
    if wording.unobserved(cell):
        text.append(UNOBSERVED_MARK, "dim")
    if cell.token_accuracy is not None and cell.token_accuracy < 1:
        text.append(f" {int(cell.token_accuracy * 100)}%")
    return text


def _worth(latency: Latency) -> str:
    if latency.emulated:
        return EMULATED_MARK
    return BUSY_MARK if latency.busy else ""


def _speeds(run: Run) -> Table:
    """Only the cells that passed: the speed of wrong output is nothing to quote."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column("", overflow="fold")
    for name in ("time", "tokens/s", "first token", "real-time factor", "files"):
        table.add_column(name, justify="right", overflow="fold")
    for cell in run.cells:
        if cell.status == "pass" and (latency := cell.latency):
            mark = _worth(latency)
            table.add_row(
                plain(f"{cell.workload} on {cell.target}"),
                f"{seconds(latency.median_s)}{mark}",
                f"{latency.tokens_per_s:,.1f}{mark}" if latency.tokens_per_s else "",
                f"{seconds(latency.first_token_s)}{mark}" if latency.first_token_s else "",
                f"{latency.real_time_factor:.3g}{mark}" if latency.real_time_factor else "",
                decimal(cell.model_bytes) if cell.model_bytes else "",
            )
    return table


def _remarks(run: Run) -> list[Text]:
    """Each remark once, with the cells that it is true of."""
    remarks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for cell in run.cells:
        texts = [note for note in cell.notes if not note.startswith(RANGE_NOTE)]
        if cell.status in ("error", "skipped"):
            texts.append(f"{cell.status}: {cell.reason}")
        if cell.latency and (served := wording.request_times(cell.latency)):
            texts.append(served)
        if wording.unobserved(cell):
            texts.append(f"{UNOBSERVED_MARK} could not observe {', '.join(cell.unobserved)}")
        if cell.placement and (cell.placement.emulated or cell.placement.remote):
            texts.append(cell.placement.description)
        if cell.precision_told != cell.precision:
            texts.append(f"ran in {cell.precision_told}")
        if cell.reused_from:
            texts.append(f"reused from run {cell.reused_from}")
        if (machine := run.machine_of(cell)).id != run.machine.id:
            texts.append(f"measured on {machine.cpu}, {machine.cores} cores")
        for text in texts:
            remarks[cell.target, text].append(cell.workload)
    totals = Counter(cell.target for cell in run.cells)
    lines = []
    if any(cell.token_accuracy is not None and cell.token_accuracy < 1 for cell in run.cells):
        lines.append("% token accuracy against the fp32 checkpoint; one near-tie can lower it, and it is no verdict")
    if any(cell.latency and cell.latency.emulated for cell in run.cells):
        lines.append(f"{EMULATED_MARK} emulated: says nothing of a device's speed")
    if any(cell.latency and _worth(cell.latency) == BUSY_MARK for cell in run.cells):
        lines.append(f"{BUSY_MARK} timed on a busy machine: gives no verdict; run it again when the machine is idle")
    for (target, text), workloads in remarks.items():
        if len(workloads) == totals[target]:
            lines.append(f"{target}: {text}")
        else:
            lines.append(f"{target} ({', '.join(workloads)}): {text}")
    ranges = {
        cell.model.name: note for cell in run.cells if cell.model for note in cell.notes if note.startswith(RANGE_NOTE)
    }
    lines += [f"{model}: {note}" for model, note in ranges.items()]
    lines += dict.fromkeys(cell.model.caveat for cell in run.cells if cell.model and cell.model.caveat)
    return [plain(line, "dim") for line in lines]


def _figures(run: Run) -> list[Text]:
    lines = []
    for cell in run.cells:
        if figures := wording.approximation(cell):
            figures += [f"{name} {rate}" for name, rate in wording.error_rates(cell).items()]
            what = ", cost of rounding" if cell.twin else ""
            lines.append(plain(f"{cell.workload} on {cell.target}{what}: {'; '.join(figures)}"))
        if twin := [f"{name} {value}" for name, value in wording.against_the_twin(cell).items()]:
            lines.append(plain(f"  judged against its twin: {'; '.join(twin)}", "dim"))
    return lines


def _findings(cell: Cell) -> list[Text]:
    roots = [(at, finding) for at, finding in enumerate(cell.findings) if finding.follows is None]
    roots.sort(key=lambda root: not root[1].fails)
    lines = [Text(""), plain(f"{cell.workload} on {cell.target}", "bold")] if roots else []
    for at, finding in roots[:MOST_SHOWN]:
        lines.append(_headline(finding, "  "))
        lines += [_headline(each, "    ↳ ") for each in cell.findings if each.follows == at]
        if finding.fails:
            details = (("cause", finding.cause), ("fix", finding.fix), ("reproduce", finding.reproduce))
            lines += [plain(f"    {name}: {text}", "dim") for name, text in details]
    if len(roots) > MOST_SHOWN:
        lines.append(plain(f"  and {len(roots) - MOST_SHOWN} more: see --json or the dashboard", "dim"))
    return lines


def _headline(finding: Finding, indent: str) -> Text:
    item = "" if finding.item is None else f", item {finding.item}{wording.moment(finding)}"
    return Text(indent) + plain(finding.kind, "red" if finding.fails else "cyan") + plain(f"{item}: {finding.message}")
