"""The ways in which users write a language."""

import re


def language_code(written: str) -> str:
    """From a code, a locale, an English name or Whisper's token."""
    name = written.strip().lower().strip("<|>")
    if len(first := re.split("[-_]", name)[0]) == 2:
        return first
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE  # slow

    return str(TO_LANGUAGE_CODE.get(name, first))


def falls_under(written: str | None, wanted: str) -> bool:
    """zh-CN and Chinese fall under zh, but zh does not fall under zh-CN."""
    if written and re.search("[-_]", wanted):
        return written.casefold().replace("_", "-") == wanted.casefold().replace("_", "-")
    return bool(written and language_code(written) == language_code(wanted))
