"""Escapes users' text and models' output, so that Markdown shows it literally."""

import re

from .text import visible

LONGEST_TEXT = 400
LINKED = re.compile(r"([^\s|]*(?:@|://|www\.|#\d)[^\s|]*)")
# Markup anywhere, an underscore at a word's edge, and what would open a list or underline a heading.
MARKUP = re.compile(r"([\\`*\[\]<>|~&$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)])")


def as_text(text: str) -> str:
    """Shortens and escapes text. Addresses, mentions and issues go into code spans, or GitHub would link them."""
    text = visible(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…")
    parts = LINKED.split(text)  # every second part is a match
    return "".join(as_code(part) if at % 2 else MARKUP.sub(r"\\\1", part) for at, part in enumerate(parts))


def as_code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{visible(text)}{padding}{fence}"
