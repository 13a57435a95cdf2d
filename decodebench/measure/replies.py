"""A cache of replies from workers that are slow and deterministic: the reference, and emulation."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from ..support import cache

KIND = "replies"


class Replies:
    """Cached replies. With `fresh`, those of earlier runs are ignored, and each is asked for again once."""

    def __init__(self, fresh: bool = False) -> None:
        self._fresh = fresh
        self._renewed: set[str] = set()

    def get(self, key: str, ask: Callable[[], Any], lock: AbstractContextManager[Any] | None = None) -> Any:
        with suppress(KeyError):
            return self._recall(key)
        with lock or nullcontext():
            with suppress(KeyError):  # whoever held the lock may have asked the same
                return self._recall(key)
            answer = cache.keep(KIND, key, ask())
            if self._fresh:
                self._renewed.add(key)
            return answer

    def _recall(self, key: str) -> Any:
        if self._fresh and key not in self._renewed:
            raise KeyError(key)
        return cache.recall(KIND, key)
