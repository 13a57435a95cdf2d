"""Untimed work shares a machine's cores, and timed work has them all to itself."""

import fcntl
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Protocol

from .processes import raise_if_stopped

PATIENCE_S = 2.0  # nobody stands aside for timed work while that has to wait for longer work, such as an export


class Turns(Protocol):
    def working(self) -> AbstractContextManager[None]:
        """Around all of one job. The other two are called inside it."""

    def give_way(self) -> None:
        """Call between pieces of work, holding no lock. It may wait while another job is timed."""

    def alone(self) -> AbstractContextManager[None]:
        """Waits until no other job works, and holds them all back."""


class Cores:
    """Turns among threads. Timed work waits until a core would idle anyway, and then all of it goes in a row."""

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
        """Whether untimed work is to stand aside."""
        if not self._to_be_timed:
            return False
        if not self._working:
            return True
        a_core_idles = len(self._working) + self._ready < self._count
        return a_core_idles and time.monotonic() - min(self._working.values()) < PATIENCE_S


class MachineTurns:
    """Turns among one user's processes on this machine, by file locks, which a killed process lets go."""

    @contextmanager
    def working(self) -> Iterator[None]:
        with _lock_file("room") as self._room, _lock_file("door") as self._door:
            self._enter(fcntl.LOCK_SH)
            yield

    def give_way(self) -> None:
        if self._kind == fcntl.LOCK_SH:
            self._enter(fcntl.LOCK_SH)

    @contextmanager
    def alone(self) -> Iterator[None]:
        self._enter(fcntl.LOCK_EX)
        try:
            yield
        finally:
            self._enter(fcntl.LOCK_SH)

    def _enter(self, kind: int) -> None:
        """The second lock, the door, keeps a job that waits to be alone from starving."""
        fcntl.flock(self._room, fcntl.LOCK_UN)
        fcntl.flock(self._door, fcntl.LOCK_EX)
        fcntl.flock(self._room, kind)
        fcntl.flock(self._door, fcntl.LOCK_UN)
        self._kind = kind


@contextmanager
def sole_use_of(device: str) -> Iterator[None]:
    """Waits until no other thread or process of this user holds the device of that name."""
    with _lock_file(device) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _lock_file(name: str) -> IO[bytes]:
    return Path(tempfile.gettempdir(), f".decodebench-{os.getuid()}-{name.replace('/', '-')}.lock").open("ab")
