"""transformers, for tokenizers, feature extractors and configs, kept in a process of its own.

Imported here, it would import torch wherever that is installed, and set up logging in a process that may be a user's.
The process starts at the first question that the cache cannot answer, and lasts as long as this one.
"""

import atexit
import functools
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure
from ..support import cache
from .library_process import Source

PROGRAM = Path(__file__).with_name("library_process.py")

_lock = threading.Lock()
_processes: dict[int, subprocess.Popen[bytes]] = {}  # by owner, since a fork must not share its parent's


class LibraryError(ValueError):
    """What transformers raised."""


def ask(function: str, *arguments: Any) -> Any:
    """The result of that function of library_process.py."""
    question = pickle.dumps((function, arguments))
    with _lock:
        process = _running()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(question)
            process.stdin.flush()
            result, message = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            _stop()
            raise CannotMeasure(f"the process that runs transformers ended with code {process.returncode}") from error
        except BaseException:
            _stop()  # otherwise its answer would be mistaken for the next question's
            raise
    if message is not None:
        raise LibraryError(message)
    return result


@functools.lru_cache(16)
def recall(function: str, *arguments: Any, source: Source | None = None) -> Any:
    """A cached `ask`, keyed by the release of transformers. Any `source` is passed as the first argument."""
    contents = source and (source[0], source[2])  # the same wherever the folder lies
    key = cache.digest(_release(), function, arguments, contents)
    return cache.memo("library", key, lambda: ask(function, *([source] if source else []), *arguments))


class Remote:
    """A proxy for a tokenizer or feature extractor in that process, with its attributes and methods."""

    def __init__(self, source: Source) -> None:
        ask("load", source)
        self._source = source

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        is_method, value = ask("attribute", self._source, name)
        setattr(self, name, functools.partial(self._call, name) if is_method else value)
        return getattr(self, name)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call("__call__", *arguments, **options)

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        return ask("call", self._source, method, arguments, options)


@functools.cache
def _release() -> list[str]:
    return [metadata.version("transformers"), metadata.version("tokenizers"), cache.file_digest(PROGRAM)]


def _running() -> subprocess.Popen[bytes]:
    if os.getpid() in _processes and _processes[os.getpid()].poll() is not None:
        _stop()
    if os.getpid() not in _processes:
        # Not by `processes.start`, whose children die with the thread that started them.
        _processes[os.getpid()] = subprocess.Popen(
            [sys.executable, "-P", PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            start_new_session=True,
        )
    return _processes[os.getpid()]


@atexit.register
def _stop() -> None:
    if process := _processes.pop(os.getpid(), None):
        with suppress(OSError), process:
            process.kill()
