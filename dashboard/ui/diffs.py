"""Two texts, one above the other, with the words that differ marked."""

from collections.abc import Sequence

from markupsafe import Markup

from decodebench.compare import ChangedOutput
from decodebench.compare.wording import alike_outputs, differing_words

from .markup import MOST_ROWS, facts, note, tag, write


def text_diff(before: str, after: str) -> tuple[Markup, Markup]:
    was, now = (
        tag("span", (tag(mark, text) if differs else text for text, differs in pieces), css="verbatim")
        for mark, pieces in zip(("del", "ins"), differing_words(before, after), strict=True)
    )
    return was, now


def show_outputs(outputs: Sequence[ChangedOutput]) -> None:
    changes = list(alike_outputs(outputs).items())
    entries = []
    for where, each in changes[:MOST_ROWS]:
        was, now = text_diff(each.base, each.head)
        entries.append(tag("li", where, facts({"Was": was, "Now": now})))
    if entries:
        write(tag("h3", "Outputs that changed"), tag("ul", entries, css="reasons", aria_label="Outputs that changed"))
    if len(changes) > MOST_ROWS:
        note(f"The first {MOST_ROWS} of {len(changes):,}. `decodebench accept` shows them all.")
