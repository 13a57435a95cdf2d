"""Detokenises the pieces stored in a trace."""

from collections.abc import Iterable, Mapping

# Byte-level BPE writes printable bytes as themselves, and the others, in order, from U+0100 up.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = [byte for byte in range(256) if byte not in _PRINTABLE]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {chr(0x100 + at): byte for at, byte in enumerate(_UNPRINTABLE)}

Pieces = Mapping[int, str]


def as_piece(text: bytes) -> str:
    return "".join(chr(byte if byte in _PRINTABLE else 0x100 + _UNPRINTABLE.index(byte)) for byte in text)


def bytes_of(token: int, pieces: Pieces) -> bytes:
    piece = pieces.get(token) or f"⟨{token}⟩"
    return bytes(_BYTES[each] for each in piece) if all(each in _BYTES for each in piece) else piece.encode()


def spell(tokens: Iterable[int], pieces: Pieces) -> str:
    """The text of the tokens. Bytes that form no character are written as \\xe5."""
    return b"".join(bytes_of(token, pieces) for token in tokens).decode(errors="backslashreplace")


def with_text(token: int, pieces: Pieces) -> str:
    """A token's id and text, such as 5 ' the'. Without a tokenizer, the id alone."""
    return f"{token} {spell([token], pieces)!r}" if token in pieces else str(token)
