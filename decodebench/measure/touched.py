"""What a worker was seen to do with files."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

Stamp = tuple[int, int]  # a file's size and time of change


def stamp_of(path: Path | str) -> Stamp | None:
    with suppress(OSError, ValueError):
        stat = os.stat(path)  # noqa: PTH116
        return stat.st_size, stat.st_mtime_ns
    return None


@dataclass
class Touched:
    """The files and folders that a worker used. All paths are absolute."""

    read: dict[str, Stamp] = field(default_factory=dict)  # as each file was when it was first opened
    written: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)  # folders
    missed: set[str] = field(default_factory=set)  # looked for, and not found
    imports: set[str] = field(default_factory=set)  # as FOLDER/NAME, for each folder that was searched
    blind: str | None = None  # why opens by compiled code and child processes may have gone unseen

    @classmethod
    def from_news(cls, news: dict[str, Any]) -> Self:
        """From a reply of backends/watching.py."""
        read = {path: (size, changed) for path, (size, changed) in news["read"].items()}
        return cls(read, set(news["written"]), set(news["listed"]), set(news["missed"]), set(news["imports"]))

    def add(self, other: "Touched") -> None:
        self.read = other.read | self.read
        self.written |= other.written
        self.listed |= other.listed
        self.missed |= other.missed
        self.imports |= other.imports
        self.blind = self.blind or other.blind
