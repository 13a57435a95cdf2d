"""The Cell page's findings: what was seen, why, and how to see it again."""

from decodebench.compare import wording
from decodebench.rivals.table import STORIES, Rival
from decodebench.schema import Cell, Finding, ItemResult
from decodebench.support.text import counted, percent

from ...ui import markup
from ...ui.diffs import text_diff
from ...ui.markup import tag, write


def show(cell: Cell, item: ItemResult | None, window: int) -> None:
    """Those of the chosen item and of the cell as a whole. The table further down has every item's."""
    here = {
        at: each
        for at, each in enumerate(cell.findings)
        if item is None or each.item is None or (each.item, each.window) == (item.id, window)
    }
    for at, finding in here.items():
        if finding.follows not in here:
            _notice(finding, [each for each in here.values() if each.follows == at])
    commands = [each.reproduce for each in here.values() if each.reproduce and each.follows not in here]
    for command in dict.fromkeys(commands):
        write(markup.facts({"Reproduce": markup.command(command)}))
    if elsewhere := len(cell.findings) - len(here):
        markup.note(f"{counted(elsewhere, 'more finding')} in other items or windows, listed further down.")


def _notice(finding: Finding, consequences: list[Finding]) -> None:
    error = finding.evidence.get("error")  # for some kinds, a size
    details = {
        **_two_texts(finding),
        "Op": finding.op and [tag("code", finding.op), f" in {finding.stage}" if finding.stage else None],
        "Best fit": _rival(finding),
        "Raised": error if isinstance(error, str) else None,
        "Led to": [tag("div", f"{each.kind}: {each.message}") for each in consequences],
        "Cause": finding.cause,
        "Fix": finding.fix,
    }
    look = "fail" if finding.fails else "near-tie"
    moment = wording.moment(finding)
    kind = tag("strong", f"{markup.symbol(look)} {finding.kind}")
    markup.notice(tag("p", kind, f"{moment}: " if moment else " ", finding.message), markup.facts(details), state=look)


def _two_texts(finding: Finding) -> dict[str, object]:
    """The two prompts of a `prompt-mismatch`, or the two texts of a `text-mismatch`."""
    for what in ("prompt", "text"):
        expected, found = finding.evidence.get(f"expected_{what}"), finding.evidence.get(what)
        if isinstance(expected, str):
            sides = text_diff(expected, found) if isinstance(found, str) else (tag("span", expected, css="verbatim"),)
            return dict(zip((f"Checkpoint's {what}", f"Target's {what}"), sides, strict=False))
    return {}


def _rival(finding: Finding) -> str | None:
    """The other account of the tokens that fitted better than the declared options."""
    facts = finding.evidence
    if (name := facts.get("rival")) not in STORIES:
        return None
    text = str(Rival(name, facts.get("size", 0)))
    if "disputes" in facts:
        return f"{text}: right in {facts['wins']} of {facts['disputes']} cases where it and the declared options differ"
    return f"{text}: explains {percent(facts['fit'])} of the error" if "fit" in facts else text
