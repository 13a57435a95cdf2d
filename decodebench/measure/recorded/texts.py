"""Matches tokens to a text, allowing for all that a program leaves out when it detokenises."""

import codecs
from functools import cached_property
from typing import NamedTuple

from ...families.base import Family
from ...schema.spelling import bytes_of

BROKEN = "\N{REPLACEMENT CHARACTER}"  # what bytes that make no character become
LONGEST_GUESS = 32  # characters


class Place(NamedTuple):
    """How far some tokens have come through a text."""

    offset: int = 0  # in characters
    pending: bytes = b""  # of a character that is not complete yet
    last: int = -1  # the token that led here
    closes: bool = False  # `last` was a timestamp after text, so another timestamp must follow


class Lexicon:
    """A model's tokens as bytes."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._known: dict[int, tuple[bytes, bool]] = {}

    def read(self, token: int) -> tuple[bytes, bool]:
        """A token's bytes, and whether text usually leaves it out, as it does special tokens and timestamps."""
        if token not in self._known:
            pieces = self._family.pieces({token})
            hidden = not pieces or self._family.is_hidden(token)
            self._known[token] = bytes_of(token, pieces) if pieces else b"", hidden
        return self._known[token]

    def tokenise(self, text: str) -> list[int]:
        assert self._family.tokenizer
        return self._family.tokenizer.encode(text, add_special_tokens=False)

    def longest_at_start(self, data: bytes) -> int | None:
        return next((self._tokens[data[:end]] for end in range(len(data), 0, -1) if data[:end] in self._tokens), None)

    @cached_property
    def _tokens(self) -> dict[bytes, int]:
        pieces = self._family.pieces(set(range(self._family.vocabulary)))
        return {bytes_of(token, pieces): token for token in pieces}


class Text:
    """A text to match tokens to. It may lack white space at either end, special tokens and a last, broken character.

    If it is `in_segments`, as Whisper's is with timestamps, any white space may stand between segments.
    """

    def __init__(self, text: str, lexicon: Lexicon, in_segments: bool = False) -> None:
        self.text, self._lexicon, self._in_segments = text, lexicon, in_segments

    def after(self, place: Place, token: int) -> Place | None:
        """The place that `token` leads to. None if the token does not continue the text."""
        own, hidden = self._lexicon.read(token)
        start, data = place.offset, place.pending + own
        characters, used = codecs.utf_8_decode(data, "replace", False)
        while start == 0 and characters[:1].isspace() and not self._goes_on_with(characters, 0):
            characters = characters[1:]
        if self._in_segments and self._lexicon.read(place.last)[1] and not self._goes_on_with(characters, start):
            characters, start = characters.lstrip(), len(self.text) - len(self.text[start:].lstrip())
        offset, pending = min(start + len(characters), len(self.text)), data[used:]
        following = self.text[offset : offset + 1]
        can_complete = following in ("", BROKEN) or following.encode().startswith(pending)
        closes = self._in_segments and hidden and not self._lexicon.read(place.last)[1]
        if can_complete and self._goes_on_with(characters, start):
            return Place(offset, pending, token, closes)
        return place._replace(last=token, closes=closes) if hidden else None

    def is_time(self, token: int) -> bool:
        return self._in_segments and self._lexicon.read(token)[1]

    def through(self, tokens: list[int]) -> Place | None:
        place: Place | None = Place()
        for token in tokens:
            place = place and self.after(place, token)
        return place

    def is_end(self, place: Place | None) -> bool:
        if place is None:
            return False
        return place.offset == len(self.text) or (bool(place.pending) and self.text[place.offset :] == BROKEN)

    def guess(self, place: Place) -> int | None:
        """A token that continues the text from here: the tokenizer's, or else the longest that fits."""
        if self.is_end(place):
            return None
        if place.closes:
            return place.last
        if place[:2] in self._tokenised:
            return self._tokenised[place[:2]]
        ahead = self.text[place.offset : place.offset + LONGEST_GUESS]
        completes = ahead.encode().startswith(place.pending)
        wanted = [ahead.encode()[len(place.pending) :] if completes else ahead[1:].encode()]
        wanted += [bytes([byte]) for byte in range(0x80, 0x100)] if BROKEN in ahead[:2] else []
        tokens = map(self._lexicon.longest_at_start, wanted)
        return next((token for token in tokens if token is not None and self._advances(place, token)), None)

    @cached_property
    def _tokenised(self) -> dict[tuple[int, bytes], int]:
        place, found = Place(), {}
        for token in self._lexicon.tokenise(self.text):
            if (following := self.after(place, token)) is None:
                break
            found[place[:2]], place = token, following
        return {key: token for key, token in found.items() if self._advances(Place(*key), token)}

    def _advances(self, place: Place, token: int) -> bool:
        return (self.after(place, token) or place)[:2] != place[:2]

    def _goes_on_with(self, characters: str, offset: int) -> bool:
        left = len(self.text) - offset
        return self.text.startswith(characters[:left], offset) and not characters[left:].strip()
