"""Traces and evidence that are needed only until their cell is judged."""

from .files import Store, digest_of


class MemoryStore(Store):
    def __init__(self) -> None:
        super().__init__()
        self._contents: dict[str, bytes] = {}

    def add_content(self, kind: str, content: bytes) -> str:
        self._contents[name := digest_of(content)] = content
        return name

    def content(self, kind: str, name: str) -> bytes | None:
        return self._contents.get(name)
