"""Resolves the length limits into counts of new tokens."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ..families.base import Family
from ..plan import COUNT_OF
from ..schema import Options


class NoRoom(Exception):
    """The checkpoint's own max_length ends before a prompt does."""


class Lengths:
    """As in transformers, a count of new tokens overrides a length, whether the workload or the checkpoint gives it."""

    def __init__(self, family: Family, generate: dict[str, Any], asked: Collection[str]) -> None:
        """`asked` are the keys of `generate` that the suite writes. The rest are defaults, as the checkpoint's are."""
        self._family, self._asked = family, asked
        merged = family.checkpoint.generation | generate
        self._limits: dict[str, int] = {
            key: merged[key] for key in (*COUNT_OF, *COUNT_OF.values()) if merged.get(key) is not None
        }

    @property
    def ruling(self) -> dict[str, int]:
        """max_length and min_length, each only if it is the limit that applies."""
        limits = self._limits
        ruling = {key: limits[key] for key, count in COUNT_OF.items() if limits.get(key) and count not in limits}
        if "max_length" not in self._asked and ruling.get("max_length", 0) >= self._family.context:
            del ruling["max_length"]  # the context ends first
        return ruling

    def counted(self, options: Options, width: int) -> Options:
        """The options with counts for a prompt of this width. Raises ValueError if the workload's cannot be met."""
        most = self._most(width)
        least = self._limits.get("min_new_tokens", max(0, self._limits.get("min_length", 0) - width))
        if least > most and not (self._is_inherited("min_length") or self._is_inherited("max_length")):
            raise ValueError(f"the minimum of {least} new tokens exceeds the maximum of {most}; lower it")
        return replace(options, max_new_tokens=most, min_new_tokens=min(least, most))

    def _most(self, width: int) -> int:
        limits, context = self._limits, self._family.context
        room = context - width
        if "max_new_tokens" in limits:
            most = limits["max_new_tokens"]
        elif "max_length" in limits:
            most = limits["max_length"] - width
        else:
            most = self._family.default_limit(room)
        if self._is_inherited("max_length"):
            if most <= 0 < room:
                raise NoRoom(
                    f"the checkpoint's max_length = {limits['max_length']} leaves no room after {width} tokens; "
                    "set max_new_tokens"
                )
            most = min(most, room)
        if not 0 < most <= room:
            raise ValueError(
                f"{width} tokens and {max(most, 1)} new ones do not fit the model's context of "
                f"{context} or max_length; shorten the prompt or change the limit"
            )
        return most

    def _is_inherited(self, length: str) -> bool:
        """Whether this limit, as a length or as a count, comes from a default and not from the suite."""
        deciding = COUNT_OF[length] if COUNT_OF[length] in self._limits else length
        return deciding in self._limits and deciding not in self._asked
