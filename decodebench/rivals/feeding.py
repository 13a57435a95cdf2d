"""Rivals that feed the model something else: another prompt, other positions, or a cache with a hole in it.

Each is one more replay, and comes with the fields that it adds to that replay's output.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .table import Rival

Fed = tuple[Rival, dict[str, Any]]
SMALLEST_EDGE, EDGES = 16, 3


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    is_chat: bool = False
    plain_text: list[int] = field(default_factory=list)  # of a chat, without its template
    special: list[int] = field(default_factory=list)  # BOS and EOS, which a tokenizer may add
    languages: list[int] = field(default_factory=list)  # Whisper's, English first


def fed_otherwise(prompt: Prompt, new: int) -> Iterator[Fed]:
    """Yields each such rival, for an output of `new` tokens."""
    others = _prefixes(prompt) if prompt.languages else _prompts(prompt)
    yield from ((rival, {"fed": ids}) for rival, ids in others if ids and ids != prompt.ids)
    yield from _positions(len(prompt.ids), len(prompt.ids) + new - 1)
    counted = {"positions": list(range(len(prompt.ids) + new - 1))}  # OPT would take them from the mask
    yield from ((rival, fields | counted) for rival, fields in _caches(len(prompt.ids), len(prompt.ids) + new - 1))


def _prompts(prompt: Prompt) -> Iterator[tuple[Rival, list[int]]]:
    ids = prompt.ids
    if prompt.is_chat:
        # Every turn opens with one token, which only BOS may come before.
        opener = next((token for token in ids[:2] if ids.count(token) > 1), None)
        turns = [at for at, token in enumerate(ids) if token == opener]
        if len(turns) > 2:
            yield Rival("no-system-prompt"), ids[: turns[0]] + ids[turns[1] :]
        if turns:
            yield Rival("no-reply-header"), ids[: turns[-1]]
        yield Rival("no-template"), prompt.plain_text
    yield Rival("first-token-dropped"), ids[1:]
    yield from ((Rival("token-before", token), [token, *ids]) for token in prompt.special[:1])
    yield from ((Rival("token-after", token), [*ids, token]) for token in prompt.special[1:])
    yield Rival("last-token-dropped"), ids[:-1]
    yield Rival("last-token-twice"), [*ids, ids[-1]]
    yield from ((Rival("prompt-cut", size), ids[-size:]) for size in _edges(len(ids)))


def _prefixes(prompt: Prompt) -> Iterator[tuple[Rival, list[int]]]:
    ids, english, translate = prompt.ids, min(prompt.languages), max(prompt.languages) + 1  # tasks follow languages
    other_task = {translate: translate + 1, translate + 1: translate}
    yield Rival("other-task"), [other_task.get(token, token) for token in ids]
    yield Rival("english"), [english if token in prompt.languages else token for token in ids]
    yield Rival("last-token-dropped"), ids[:-1]
    yield Rival("last-token-twice"), [*ids, ids[-1]]


def _positions(width: int, length: int) -> Iterator[Fed]:
    prompt, new = list(range(width)), range(length - width)
    for shift in (1, -1):
        yield Rival("positions-shifted", shift), {"positions": prompt + [width + at + shift for at in new]}
    yield Rival("positions-padded", 2), {"positions": list(range(2, length + 2))}
    yield Rival("positions-restart"), {"positions": prompt + list(new)}
    yield Rival("positions-stuck"), {"positions": prompt + [width] * len(new)}
    for size in _edges(length):
        yield Rival("positions-capped", size), {"positions": [min(at, size - 1) for at in range(length)]}


def _caches(width: int, length: int) -> Iterator[Fed]:
    places = range(length)
    yield Rival("cache-stuck"), {"hidden": [(width, at) for at in places]}
    yield Rival("cache-lacks-prompt"), {"hidden": [(0, width * (at >= width)) for at in places]}
    for size in _edges(length):
        yield Rival("window", size), {"hidden": [(0, max(0, at + 1 - size)) for at in places]}
        yield Rival("cache-full", size), {"hidden": [(size, at) for at in places]}


def _edges(length: int) -> list[int]:
    """The largest few powers of two below `length`, which is where limits are usually set."""
    return [size for power in range(length.bit_length()) if SMALLEST_EDGE <= (size := 2**power) < length][-EDGES:]
