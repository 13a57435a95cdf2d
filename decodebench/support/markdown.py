"""Users' text and models' output, kept as text in Markdown."""

import re

from .text import visible

LONGEST_TEXT = 400
LINKED = re.compile(r"([^\s|]*(?:@|://|www\.|#\d)[^\s|]*)")
# Markup anywhere, an underscore at a word's edge, and what would open a list or underline a heading.
MARKUP = re.compile(r"([\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)])")


def as_text(text: str) -> str:
    """Escaping does not stop GitHub from linking an address, a mention or an issue, so those go into code spans."""
    text = visible(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")
    parts = LINKED.split(text)  # every second part is a match
    return "".join(as_code(part) if at % 2 else MARKUP.sub(r"\\\1", part) for at, part in enumerate(parts))


def as_code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{visible(text)}{padding}{fence}"
