"""Notes the files that this process imports, reads and writes, from Python's audit events."""

from __future__ import annotations

import importlib.util
import os
import sys
import sysconfig
from contextlib import suppress
from typing import Any

WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
EVENTS = frozenset({"open", "import", "os.rename", "ctypes.dlopen", "sqlite3.connect", "subprocess.Popen"})


class Watch:
    def __init__(self) -> None:
        self._not_theirs = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(__file__) + os.sep)  # noqa: PTH120
        self._seen: set[str] = set()
        self._read: dict[str, list[int]] = {}
        self._written: list[str] = []
        for module in list(sys.modules.values()):
            self._note_read(getattr(module, "__file__", None))
        sys.addaudithook(self._hear)

    def news(self) -> dict[str, Any]:
        """Since the last call. Each file that was read comes with its size and time of change at that moment."""
        news = {"read": self._read, "written": self._written}
        self._read, self._written = {}, []
        return news

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in EVENTS:
            return
        if event == "open" and arguments[2] & WRITING:
            self._note_written(arguments[0])
        elif event == "os.rename":
            self._note_written(arguments[1])
        elif event == "import":
            self._note_read(arguments[1])  # set for compiled modules, which Python does not open itself
        else:
            self._note_read(arguments[0])

    def _note_read(self, given: Any) -> None:
        with suppress(TypeError, ValueError, OSError):  # a descriptor, or no such file
            path = _absolute(given)
            if path.endswith(".pyc") and "__pycache__" in path:
                path = importlib.util.source_from_cache(path)
            if path in self._seen or (path.startswith(self._not_theirs) and "-packages" not in path):
                return
            stat = os.stat(path)  # noqa: PTH116
            self._seen.add(path)
            self._read[path] = [stat.st_size, stat.st_mtime_ns]

    def _note_written(self, given: Any) -> None:
        with suppress(TypeError, ValueError, OSError):
            path = _absolute(given)
            if "__pycache__" not in path:
                self._written.append(path)


def _absolute(given: Any) -> str:
    """Links are not followed: one that is pointed elsewhere later is a change."""
    return os.path.abspath(os.fsdecode(given))  # noqa: PTH100
