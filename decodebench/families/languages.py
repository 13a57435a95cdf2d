"""The ways in which users write a language."""

import re

from . import library


def language_code(written: str) -> str:
    """The language code for a code, a locale, an English name or Whisper's token."""
    name = written.strip().lower().strip("<|>")
    if len(first := re.split("[-_]", name)[0]) == 2:
        return first
    return str(library.recall("language_codes").get(name, first))


def falls_under(written: str | None, wanted: str) -> bool:
    """zh-CN and Chinese fall under zh, but zh does not fall under zh-CN."""
    if written and re.search("[-_]", wanted):
        return written.casefold().replace("_", "-") == wanted.casefold().replace("_", "-")
    return bool(written and language_code(written) == language_code(wanted))
