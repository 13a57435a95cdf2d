"""Child processes that never outlive the host."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


class Stopped(BaseException):
    """Ends a thread whose children were killed on purpose, so that their deaths are not taken for results."""


class Children:
    """A thread pool's child processes. One thread starts them all, since each dies with the thread that started it."""

    def __init__(self) -> None:
        self._starter = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._started: list[subprocess.Popen[Any]] = []
        self.stopped = False

    def adopt_those_of_this_thread(self) -> None:
        _children.set(self)

    def start(self, command: Sequence[str | Path], options: dict[str, Any]) -> subprocess.Popen[Any]:
        with self._lock:
            raise_if_stopped()
            process = self._starter.submit(_start, command, options).result()
            self._started = [each for each in self._started if each.returncode is None] + [process]
            return process

    def stop(self) -> None:
        with self._lock:
            self.stopped = True
        for process in self._started:
            if process.returncode is None:
                kill(process)
        self._starter.shutdown()


_children = ContextVar[Children | None]("children", default=None)


@contextmanager
def thread_pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """A thread pool that, on exit or Ctrl-C, drops waiting jobs and ends running ones by killing their processes."""
    children = Children()
    pool = ThreadPoolExecutor(size, initializer=children.adopt_those_of_this_thread)
    try:
        yield pool
    finally:
        children.stop()
        pool.shutdown(cancel_futures=True)


def raise_if_stopped() -> None:
    if (children := _children.get()) and children.stopped:
        raise Stopped


def _die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def start(command: Sequence[str | Path], **options: Any) -> subprocess.Popen[Any]:
    """Starts a child in its own process group, so Ctrl-C reaches only the host and `kill` reaches all descendants."""
    children = _children.get()
    return children.start(command, options) if children else _start(command, options)


def _start(command: Sequence[str | Path], options: dict[str, Any]) -> subprocess.Popen[Any]:
    return subprocess.Popen(command, start_new_session=True, preexec_fn=_die_with_parent, **options)


def kill(process: subprocess.Popen[Any]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run(
    command: Sequence[str | Path], cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    pipe = subprocess.PIPE
    with start(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, errors="replace"
    ) as child:
        try:
            stdout, stderr = child.communicate()
        finally:
            kill(child)
    raise_if_stopped()
    return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)


def last_words(output: str, length: int = 600) -> str:
    return " ".join(output.split())[-length:]
