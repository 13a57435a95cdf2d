"""The words that the reference hears in a clip, how sure each is, and how a target's text lines up with them."""

import codecs
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate

from rapidfuzz.distance import LCSseq

from ..schema import Row, SpeechTokens, Trace
from ..schema.spelling import bytes_of
from .accuracy import UNSPACED
from .evidence import Evidence
from .words import LOOP_TOKENS, MOST_IN_THEIR_PLACE, longest_loop, words_of

# As in [MUSIC] or (laughs). Runtimes differ in whether they ban these, so they count as no words.
REMARK = re.compile(r"\[[^\[\]]{0,40}\]|\([^()]{0,40}\)|\*[^*]{0,40}\*")
WINDOW_S = 30.0
LONGEST_PHRASE = 75  # in tokens; a third of a window


@dataclass(frozen=True)
class Word:
    text: str
    sure: float  # the confidence that it was said, from 0 to 1
    step: int  # of its first token

    @property
    def weight(self) -> float:
        return self.sure * size_of(self.text)


@dataclass(frozen=True)
class Gap:
    """A stretch where two texts differ: the indices of the reference's words, and of the target's."""

    heard: range
    written: range


def size_of(word: str) -> float:
    """In scripts without spaces, a character counts as two thirds of a word."""
    return 2 / 3 if UNSPACED.match(word) else 1.0


def spoken_words(text: str) -> list[str]:
    return words_of(REMARK.sub(" ", text))


def first_special(evidence: Evidence) -> int:
    """The id of the first special token. Whisper's text tokens all come before it."""
    return min(evidence.options.eos_token_id, default=evidence.conditions.vocabulary)


def heard_by(evidence: Evidence) -> list[Word]:
    """The reference's words. Each is as sure as its tokens are likely, or 1 or 0 by the transcript if there is one."""
    reference, transcript, end = evidence.reference, evidence.transcript, first_special(evidence)
    if reference is None or not reference.sequences:
        return []
    steps = [step for step, token in enumerate(reference.sequences[0]) if token < end]
    loop, _ = longest_loop([reference.sequences[0][step] for step in steps], LONGEST_PHRASE)
    looped = {steps[at] for at in loop} if 2 * len(loop) >= LOOP_TOKENS else set()  # a repeat is likely by itself
    words = []
    for text, own in _chunks(reference, steps):
        sure = math.prod(0.0 if step in looped else probability_at(reference, step) for step in own)
        words += [Word(each, sure, min(own)) for each in words_of(text)]
    if transcript is None:
        return words
    said = matches([each.text for each in words], words_of(transcript))
    return [replace(word, sure=float(at in said)) for at, word in enumerate(words)]


def matches(words: list[str], other: list[str]) -> dict[int, int]:
    """Aligns two lists of words, and maps each matched index in `words` to its index in `other`."""
    blocks = LCSseq.opcodes(words, other).as_matching_blocks()
    return {block.a + at: block.b + at for block in blocks for at in range(block.size)}


def gaps(heard: list[str], written: list[str]) -> Iterator[Gap]:
    """The stretches where the two lists differ. A lone word in common is chance, and does not end one."""
    start = written_start = 0
    for block in LCSseq.opcodes(heard, written).as_matching_blocks():  # the last is empty, and marks both ends
        if block.size != 1:
            yield Gap(range(start, block.a), range(written_start, block.b))
            start, written_start = block.a + block.size, block.b + block.size


def is_unanswered(run: range, instead: range) -> bool:
    """Whether so little stands in a run's place that it was not merely misheard."""
    return len(instead) <= MOST_IN_THEIR_PLACE * len(run)


def row_at(reference: Trace, step: int) -> Row:
    return reference.steps[step].rows[0] if step < len(reference.steps) else Row()


def speech_at(reference: Trace, step: int | None) -> SpeechTokens | None:
    """The segment that contains a step. None stands for the end."""
    segments = reference.segments or []
    ends = accumulate(len(each.tokens) for each in segments)
    holding = (each for each, end in zip(segments, ends, strict=True) if step is not None and step < end)
    return next(holding, segments[-1] if segments else None)


def probability_at(reference: Trace, step: int) -> float:
    row = row_at(reference, step)
    score = dict(row.top).get(reference.sequences[0][step])
    return 0.0 if score is None or row.normaliser is None else math.exp(score - row.normaliser)


def _chunks(reference: Trace, steps: list[int]) -> Iterator[tuple[str, set[int]]]:
    """The text between spaces, or one character of a script without them, and the steps that gave its letters."""
    decoder, text = codecs.getincrementaldecoder("utf-8")("replace"), ""
    sources: list[list[int]] = []  # for each character
    pending: list[int] = []
    for step in steps:
        pending.append(step)
        if characters := decoder.decode(bytes_of(reference.sequences[0][step], reference.pieces)):
            text += characters
            sources += [pending] * len(characters)
            pending = [step] if decoder.getstate()[0] else []
    text = REMARK.sub(lambda remark: " " * len(remark[0]), text)
    for chunk in re.finditer(rf"{UNSPACED.pattern}|(?:(?!{UNSPACED.pattern})\S)+", text):
        if own := {step for at in range(*chunk.span()) if text[at].isalnum() for step in sources[at]}:
            yield chunk[0], own


def is_untimed(speech: SpeechTokens) -> bool:
    """Whether a segment has no end time of its own, so that the loop gave it the end of the window."""
    return min(abs(speech.end - start - WINDOW_S) for start in (0, speech.start)) < 0.1
