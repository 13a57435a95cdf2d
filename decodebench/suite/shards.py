"""Splits a run between machines, and gives the item digests by which sign-off checks that the parts add up."""

import re
from typing import TypeVar

from ..errors import UsageError
from ..families.sounds import digest_of
from ..support import cache
from .items import Item

T = TypeVar("T")


def share_of(cells: list[T], shard: str) -> list[T]:
    """The cells of shard "I/N". Neighbouring cells stay together, since they share environments and exports."""
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard: {shard!r} is not I/N with I from 1 to N; write it like 2/3")
    index, count = int(match[1]), int(match[2])
    return [cell for at, cell in enumerate(cells) if at * count // len(cells) == index - 1]


def item_digests(items: list[Item]) -> dict[str, str]:
    """Each item's digest, by id. They need no model, so sign-off can compute them again."""
    return {
        item.id: cache.digest(digest_of(item), item.transcript, item.language, item.messages or item.prompt)
        for item in items
    }
