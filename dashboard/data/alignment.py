"""Two token sequences side by side, in pieces that can be read even where one character spans tokens."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest

from rapidfuzz.distance import Levenshtein

from decodebench.schema.spelling import Pieces, bytes_of, spell

LONGEST_GROUP = 8  # broken output may never finish a character


@dataclass(frozen=True)
class Group:
    """The fewest tokens that spell whole characters."""

    step: int  # of the first
    tokens: tuple[int, ...]
    text: str


Pair = tuple[Group | None, Group | None]  # the reference's and the target's


def mark_spaces(text: str) -> str:
    """For a single token, whose white space matters."""
    return text.replace(" ", "␣").replace("\n", "↵").replace("\t", "⇥")


def groups(tokens: Sequence[int], pieces: Pieces, first_step: int = 0) -> list[Group]:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    found, start = [], 0
    for end, token in enumerate(tokens, 1):
        decoder.decode(bytes_of(token, pieces))
        if not decoder.getstate()[0] or end - start == LONGEST_GROUP or end == len(tokens):
            found.append(Group(first_step + start, tuple(tokens[start:end]), spell(tokens[start:end], pieces)))
            decoder.reset()
            start = end
    return found


def align(reference: list[Group], target: list[Group]) -> list[Pair]:
    """By edit distance, so that one dropped token does not mark all that follows as different."""
    distinct = {group.tokens for group in (*reference, *target)}
    numbers = {tokens: at for at, tokens in enumerate(distinct)}
    edits = Levenshtein.opcodes([numbers[each.tokens] for each in reference], [numbers[each.tokens] for each in target])
    pairs: list[Pair] = []
    # Neighbouring edits are taken together, so that a gap comes after the tokens that differ, not before them.
    for _, stretch in groupby(edits, key=lambda edit: edit.tag == "equal"):
        own = list(stretch)
        pairs += zip_longest(
            reference[own[0].src_start : own[-1].src_end], target[own[0].dest_start : own[-1].dest_end]
        )
    return pairs


def differs(pair: Pair) -> bool:
    return pair[0] is None or pair[1] is None or pair[0].tokens != pair[1].tokens
