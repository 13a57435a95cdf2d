"""Runs of words that one text has and another lacks, and phrases that repeat."""

import re
from collections.abc import Iterator
from itertools import pairwise

from rapidfuzz.distance import LCSseq

from .accuracy import UNSPACED
from .normalisers import plain

FEWEST_MISSING = 6  # words in a row
MOST_IN_THEIR_PLACE = 1 / 4  # replacement words, as a share of the run; with more, it was misheard and not missed
FEWEST_REPEATS = 3
LOOP_TOKENS = 24  # the shortest loop; if the reference's repeats fill half as many tokens, it loops too
QUOTED_WORDS = 12


def words_of(text: str) -> list[str]:
    """Splits text into normalised words. In scripts without spaces, each character is a word."""
    return UNSPACED.sub(r" \g<0> ", plain(re.sub(r"<\|.*?\|>", " ", text))).split()


def missing_runs(words: list[str], other: list[str]) -> Iterator[range]:
    """Index ranges of `words` that `other` lacks. A lone word in common is chance, and does not end a run."""
    blocks = [each for each in LCSseq.opcodes(words, other).as_matching_blocks() if each.size != 1]
    start = other_start = 0
    for block in blocks:  # the last is empty, and marks both ends
        gone, instead = block.a - start, block.b - other_start
        if gone - instead >= FEWEST_MISSING and instead <= MOST_IN_THEIR_PLACE * gone:
            yield range(start, block.a)
        start, other_start = block.a + block.size, block.b + block.size


def is_said_in(run: list[str], transcript: list[str]) -> bool:
    pairs = set(pairwise(transcript))
    return 2 * sum(pair in pairs for pair in pairwise(run)) >= len(run) - 1


def longest_loop(tokens: list[int], longest_phrase: int | None = None) -> tuple[range, int]:
    """The range of the longest run of a repeating phrase, and the phrase's length."""
    longest, its_period = range(0), 1
    for period in range(1, len(tokens) // FEWEST_REPEATS + 1)[:longest_phrase]:
        run = 0
        for at in range(period, len(tokens)):
            run = run + 1 if tokens[at] == tokens[at - period] else 0
            if run >= (FEWEST_REPEATS - 1) * period and run + period > len(longest):
                longest, its_period = range(at + 1 - run - period, at + 1), period
    return longest, its_period


def quoted(words: list[str]) -> str:
    return f"{len(words)} words, {' '.join(words[:QUOTED_WORDS]) + (' …' if len(words) > QUOTED_WORDS else '')!r}"
