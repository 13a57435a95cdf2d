"""Token accuracy, and errors against a transcript."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from ..schema import Cell, ItemResult, TextErrors
from . import normalisers

# Han, kana, Thai, Lao, Myanmar, Khmer and Tibetan are written without spaces between words.
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u0f00-\u0fff]")
RESAMPLES = 2000


def token_errors(reference: list[int], tokens: list[int]) -> int:
    return Levenshtein.distance(reference, tokens)


def token_accuracy(errors: int, reference_length: int) -> float:
    return max(0.0, 1 - errors / max(reference_length, 1))


@lru_cache(maxsize=16_384)  # a history scores the same texts over and over
def text_errors(transcript: str, text: str, language: str | None = None) -> TextErrors:
    normalised = partial(normalisers.whisper, english=normalisers.is_english(transcript, language))
    expected, found = normalised(transcript).split(), normalised(re.sub(r"<\|.*?\|>", " ", text)).split()
    letters = "".join(expected)
    if 3 * len(UNSPACED.findall(letters)) > len(letters):
        errors = Levenshtein.distance(letters, "".join(found))
        return TextErrors(unit="character", errors=errors, length=len(letters), normaliser="whisper")
    errors = Levenshtein.distance(expected, found)
    return TextErrors(unit="word", errors=errors, length=len(expected), normaliser="whisper")


def error_rate(counts: Iterable[TextErrors | None], unit: str) -> float | None:
    own = [each for each in counts if each and each.unit == unit]
    return sum(each.errors for each in own) / max(1, sum(each.length for each in own)) if own else None


def error_interval(counts: Iterable[TextErrors | None], unit: str) -> tuple[float, float] | None:
    """The 95% bootstrap interval over clips, widened to at least the Wilson interval over words or characters."""
    own = sorted((each.errors, each.length) for each in counts if each and each.unit == unit)
    if len(own) < 2:
        return None
    from scipy import stats  # slow

    def rate(errors: Any, lengths: Any, axis: int) -> Any:
        return errors.sum(axis) / np.maximum(1, lengths.sum(axis))

    errors, lengths = np.array(own).T
    low, high = stats.bootstrap(
        (errors, lengths), rate, paired=True, n_resamples=RESAMPLES, batch=200, method="percentile", random_state=0
    ).confidence_interval
    if errors.sum() <= lengths.sum() > 0:
        by_word = stats.binomtest(int(errors.sum()), int(lengths.sum())).proportion_ci(method="wilson")
        low, high = min(low, by_word.low), max(high, by_word.high)
    return round(float(low), 6), round(float(high), 6)


def error_figures(items: Sequence[ItemResult]) -> dict[str, Any]:
    """The fields of a cell that sum up its items' errors."""
    counts = [item.text_errors for item in items]
    return {
        "wer": error_rate(counts, "word"),
        "cer": error_rate(counts, "character"),
        "wer_interval": error_interval(counts, "word"),
        "cer_interval": error_interval(counts, "character"),
    }


def rescored_item(item: ItemResult) -> ItemResult:
    """Recounts errors under Whisper's normalisers. Call it before comparing stored items, so that counts match."""
    if item.text_errors is None or item.text_errors.normaliser == "whisper":
        return item
    return scored_against(item, item.transcript, item.named_language)


def scored_against(item: ItemResult, transcript: str | None, language: str | None) -> ItemResult:
    def errors(text: str | None) -> TextErrors | None:
        return None if transcript is None or text is None else text_errors(transcript, text, language)

    counts = {"text_errors": errors(item.text), "reference_text_errors": errors(item.reference_text)}
    return item.model_copy(update=counts)


def rescored(cell: Cell) -> Cell:
    if cell.normaliser != "plain":
        return cell
    items = list(map(rescored_item, cell.items))
    return cell.model_copy(update={"items": items, **error_figures(items)})


def current_rate(cell: Cell, unit: str) -> float | None:
    """A cell's WER or CER under Whisper's normalisers, recomputed if it was stored under the plain one."""
    if cell.normaliser != "plain":
        return cell.wer if unit == "word" else cell.cer
    return error_rate((rescored_item(item).text_errors for item in cell.items), unit)
