"""Normalises text before errors are counted. It is the same for all checkpoints, so that their rates compare."""

import re
import runpy
import unicodedata
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_ENGLISH = re.compile(r"(<\|)?(en([-_].*)?|english)(\|>)?", re.IGNORECASE)


def is_english(transcript: str, language: str | None) -> bool:
    """A clip with no language counts as English if its transcript has no letter beyond A to Z."""
    if language:
        return bool(_ENGLISH.fullmatch(language.strip()))
    return all(each.isascii() for each in transcript if each.isalpha())


def whisper(text: str, english: bool) -> str:
    for_english, basic = _whisper_normalisers()
    if english:
        with suppress(AssertionError, ValueError):  # a model that loops on digits writes numbers too long to parse
            return str(for_english(text.replace("’", "'")))
    return str(basic(text))


def plain(text: str) -> str:
    """Removes case, punctuation and symbols, and does no more."""
    return _without_symbols(re.sub("['’]", "", unicodedata.normalize("NFKC", text).casefold()))


def _without_symbols(text: str) -> str:
    return "".join(" " if unicodedata.category(each)[0] in "PS" else each for each in text)


@cache
def _whisper_normalisers() -> tuple[Any, Any]:
    # The file stands alone, and importing its package would import torch wherever that is installed.
    package = find_spec("transformers")
    assert package and package.origin
    classes = runpy.run_path(str(Path(package.origin).parent / "models/whisper/english_normalizer.py"))
    basic = classes["BasicTextNormalizer"]()
    # Its own cleaner also turns marks into spaces, and Indic, Thai and Arabic vowels are marks.
    basic.clean = lambda text: _without_symbols(unicodedata.normalize("NFKC", text))
    return classes["EnglishTextNormalizer"]({}), basic
