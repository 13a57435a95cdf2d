"""Untimed work shares a machine's cores, and timed work has them all to itself."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Protocol

from filelock import FileLock, ReadWriteLock

from .processes import raise_if_stopped

PATIENCE_S = 2.0  # untimed work is not paused while timing waits for a step longer than this, such as an export


class Turns(Protocol):
    def working(self) -> AbstractContextManager[None]:
        """Wraps one whole job. `give_way` and `alone` are called inside it."""

    def give_way(self) -> None:
        """Call between pieces of work, holding no lock. It may wait while another job is timed."""

    def alone(self) -> AbstractContextManager[None]:
        """Waits until no other job is working, and keeps them all paused until the block ends."""


class Cores:
    """Turns among threads. Timed work waits until a core would idle anyway, then all timed work runs back to back."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._changed = threading.Condition()
        self._working: dict[int, float] = {}  # thread → when its present piece began
        self._ready = 0  # threads that wait for a core
        self._to_be_timed = 0
        self._timed: int | None = None

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            with self._changed:
                self._take_a_core()
            yield
        finally:
            with self._changed:
                self._leave_the_core()

    def give_way(self) -> None:
        raise_if_stopped()
        with self._changed:
            if threading.get_ident() == self._timed:
                return
            self._working[threading.get_ident()] = time.monotonic()
            if self._clearing():
                self._leave_the_core()
                self._take_a_core()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            self._to_be_timed += 1
            self._leave_the_core()
            self._changed.wait_for(lambda: not self._working and self._timed is None)
            self._timed = threading.get_ident()
        try:
            yield
        finally:
            with self._changed:
                self._timed = None
                self._to_be_timed -= 1
                self._changed.notify_all()
                self._take_a_core()

    def _take_a_core(self) -> None:
        self._ready += 1
        while len(self._working) >= self._count or self._clearing():
            self._changed.wait(PATIENCE_S / 4)
        self._ready -= 1
        self._working[threading.get_ident()] = time.monotonic()

    def _leave_the_core(self) -> None:
        self._working.pop(threading.get_ident(), None)
        self._changed.notify_all()

    def _clearing(self) -> bool:
        """Whether untimed work should pause so that timed work can run."""
        if not self._to_be_timed:
            return False
        if not self._working:
            return True
        a_core_idles = len(self._working) + self._ready < self._count
        return a_core_idles and time.monotonic() - min(self._working.values()) < PATIENCE_S


class MachineTurns:
    """Turns among this user's processes on this machine: untimed work takes a read lock, timed work a write lock."""

    @contextmanager
    def working(self) -> Iterator[None]:
        self._timed = False
        with closing(ReadWriteLock(_lock_file("turns"), is_singleton=False)) as self._lock:
            self._lock.acquire_read()
            yield

    def give_way(self) -> None:
        if not self._timed:
            self._lock.release()
            self._lock.acquire_read()  # after any writer that waits

    @contextmanager
    def alone(self) -> Iterator[None]:
        self._lock.release()
        try:
            with self._lock.write_lock():
                self._timed = True
                yield
        finally:
            self._timed = False
            self._lock.acquire_read()


def sole_use_of(device: str) -> AbstractContextManager[object]:
    """Waits until no other thread or process of this user holds the device of that name."""
    return FileLock(_lock_file(device))


def _lock_file(name: str) -> Path:
    return Path(tempfile.gettempdir(), f".decodebench-{os.getuid()}-{name.replace('/', '-')}.lock")
