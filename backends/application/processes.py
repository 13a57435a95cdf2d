"""Measures the memory of an application's processes by polling /proc while it runs."""

from __future__ import annotations

import os
import resource
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..clock import peak_memory
from ..load import PROC, family

FIRST_LOOK_S, LOOK_S = 0.002, 0.05  # a program may end within milliseconds
KIB = 1024


class Processes:
    """With `with_this_one` the application runs in this process, and otherwise only in child processes."""

    def __init__(self, with_this_one: bool) -> None:
        self._with_this_one, self._own = with_this_one, PROC / str(os.getpid())
        self._ours = {process for process, _ in family(PROC, self._own.name)}
        self._together = 0
        self._largest = 0  # from the kernel's accounting, which also catches peaks between two polls
        self._kill_if: Callable[[], bool] = lambda: False

    @property
    def peak_memory(self) -> int | None:
        """Peak resident bytes in the latest call: of all the processes together, or of any one if that is higher."""
        own = peak_memory() or 0 if self._with_this_one else 0
        return max(self._together, self._largest, own) or None

    @contextmanager
    def followed(self) -> Iterator[None]:
        self._together, self._largest, ended = 0, 0, _largest_ended()
        done = threading.Event()

        def follow() -> None:
            pause_s = FIRST_LOOK_S
            while not done.wait(pause_s):
                self._look()
                pause_s = min(1.5 * pause_s, LOOK_S)

        looking = threading.Thread(target=follow, daemon=True)
        looking.start()
        try:
            yield
        finally:
            done.set()
            looking.join()
            if self._with_this_one:
                self._look()  # at the processes that it keeps between calls
                self._largest = _largest_ended() if _largest_ended() > ended else 0

    def wait(self, child: subprocess.Popen[bytes], kill_if: Callable[[], bool]) -> int:
        """Returns the child's exit code, as `returncode` does. Kills all the processes if `kill_if()` becomes true."""
        self._kill_if = kill_if
        _, status, usage = os.wait4(child.pid, 0)
        self._kill_if, child.returncode = lambda: False, os.waitstatus_to_exitcode(status)
        self._largest = usage.ru_maxrss * KIB  # which starts from the size of this process
        return child.returncode

    def _look(self) -> None:
        together, must_end = 0, self._kill_if()
        theirs = [process for process, _ in family(PROC, self._own.name) if process not in self._ours]
        for process in theirs + [self._own] * self._with_this_one:
            with suppress(OSError):  # it has just ended
                if must_end and process != self._own:
                    os.kill(int(process.name), signal.SIGKILL)
                size, resident = _memory_of(process)
                if process != self._own and size == _memory_of(self._own)[0]:
                    continue  # it has only just been forked, so its memory is still this process's
                together += resident
        self._together = max(self._together, together)


def _largest_ended() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * KIB


def _memory_of(process: Path) -> tuple[int, int]:
    """A process's virtual size and resident size, in bytes."""
    size, resident = map(int, (process / "statm").read_bytes().split()[:2])
    return size * resource.getpagesize(), resident * resource.getpagesize()
