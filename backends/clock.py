"""Times one untraced decode."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any


class Clock:
    """`now` waits for the device first, where there is one."""

    def __init__(self, now: Callable[[], float] = perf_counter) -> None:
        self._now = now
        self._start = now()
        self._encoder_start = 0.0
        self._encoder_s = 0.0
        self._first_token_s: float | None = None
        self._steps = 0
        self.forward_calls = 0
        self._served: dict[str, list[float]] = {"waits_s": [], "gaps_s": [], "engine_s": []}

    def encoder_started(self) -> None:
        self._encoder_start = self._now()

    def encoder_ended(self) -> None:
        self._encoder_s += self._now() - self._encoder_start

    @contextmanager
    def encoder(self) -> Iterator[None]:
        self.encoder_started()
        yield
        self.encoder_ended()

    def step(self) -> None:
        """The scores of one generated token are ready. Steps of Whisper's prefix do not count."""
        self._steps += 1
        if self._first_token_s is None:
            self._first_token_s = self._now() - self._start

    def reply(self, sent: float, pieces: list[float], engine_s: float | None) -> None:
        """Of one streamed reply: when it was asked for, when each piece came, and the time by the server's clock."""
        self._served["waits_s"] += [each - sent for each in pieces[:1]]
        self._served["gaps_s"] += [later - earlier for earlier, later in pairwise(pieces)]
        self._served["engine_s"] += [] if engine_s is None else [engine_s]

    def stop(self) -> dict[str, Any]:
        return {
            "total_s": self._now() - self._start,
            "first_token_s": self._first_token_s,
            "encoder_s": self._encoder_s or None,
            "steps": self._steps,
            "forward_calls": self.forward_calls,
            **self._served,
        }


def reset_peak_memory() -> None:
    """So that one workload's peak is not charged to the next. Linux only."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory() -> int | None:
    with suppress(OSError):
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return None
