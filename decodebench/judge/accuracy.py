"""Token accuracy, and errors against a transcript."""

import re
import unicodedata
from collections.abc import Iterable

from rapidfuzz.distance import Levenshtein

from ..schema import TextErrors

# Han, kana, Thai, Lao, Myanmar, Khmer and Tibetan are written without spaces between words.
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u0f00-\u0fff]")


def token_errors(reference: list[int], tokens: list[int]) -> int:
    return Levenshtein.distance(reference, tokens)


def token_accuracy(errors: int, reference_length: int) -> float:
    return max(0.0, 1 - errors / max(reference_length, 1))


def normalised(text: str) -> str:
    """Without case or punctuation. Numbers and spelling variants are left as they are."""
    folded = re.sub("['’]", "", unicodedata.normalize("NFKC", text).casefold())
    return "".join(" " if unicodedata.category(each)[0] in "PS" else each for each in folded)


def text_errors(transcript: str, text: str) -> TextErrors:
    expected, found = normalised(transcript).split(), normalised(re.sub(r"<\|.*?\|>", " ", text)).split()
    letters = "".join(expected)
    if 3 * len(_UNSPACED.findall(letters)) > len(letters):
        return TextErrors(unit="character", errors=Levenshtein.distance(letters, "".join(found)), length=len(letters))
    return TextErrors(unit="word", errors=Levenshtein.distance(expected, found), length=len(expected))


def error_rate(counts: Iterable[TextErrors | None], unit: str) -> float | None:
    own = [each for each in counts if each and each.unit == unit]
    return sum(each.errors for each in own) / max(1, sum(each.length for each in own)) if own else None
