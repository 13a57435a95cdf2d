"""A cell that did not pass, as the message of a failed test."""

from ..compare.wording import moment
from ..schema import Cell, ItemResult
from ..support.text import counted, visible

MOST_SHOWN, LONGEST_OUTPUT = 5, 300


def explain(cell: Cell) -> str:
    roots = [each for each in cell.findings if each.fails and each.follows is None]
    if not roots:
        return visible(f"the outputs could not be verified: {cell.reason}")
    items, model = {item.id: item for item in cell.items}, cell.model.name if cell.model else "the model"
    lines = [
        f"{counted(len(roots), 'finding')} in {counted(len(items), 'record')}, against {model} in {cell.precision}"
    ]
    for finding in roots[:MOST_SHOWN]:
        place = "" if finding.item is None else f", item {finding.item}{moment(finding)}"
        lines.append(f"{finding.kind}{place}: {finding.message}")
        lines += _outputs(items[finding.item]) if finding.item in items else []
    if len(roots) > MOST_SHOWN:
        lines.append(f"and {len(roots) - MOST_SHOWN} more, which decodebench.verify returns")
    for cause, fix in dict.fromkeys((each.cause, each.fix) for each in roots[:MOST_SHOWN]):
        lines += [f"cause: {cause}", f"fix: {fix}"]
    return "\n".join(map(visible, [*lines, *(f"note: {note}" for note in cell.notes)]))


def _outputs(item: ItemResult) -> list[str]:
    sides = {"found": item.text or item.tokens, "reference": item.reference_text or item.reference_tokens}
    return [f"  {name + ':':<10} {output!r:.{LONGEST_OUTPUT}}" for name, output in sides.items() if output is not None]
