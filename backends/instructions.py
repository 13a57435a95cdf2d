"""Counts the instructions of a runtime's invocations, under a QEMU that has the plugin environments/arm/counter.c."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Hashable
from time import perf_counter
from typing import Any, TypeVar

from .errors import CannotMeasure

ASKING = 0x636F756E74696E67  # the plugin answers a read from here

Outputs = TypeVar("Outputs")


class Counter:
    """Where QEMU does not count, it lets calls pass."""

    def __init__(self) -> None:
        self.active = "DECODEBENCH_COUNTING" in os.environ
        self._answers = tempfile.TemporaryFile() if self.active else None  # noqa: SIM115 (kept for good)
        self._warm: set[Hashable] = set()
        self._invoked = 0
        self.reset()

    def reset(self) -> None:
        self.parts: dict[str, int] = {}  # the instructions of each part of the decode
        self.repeats_s = 0.0

    def counted(self, invoke: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps the runtime's own function that executes a graph, so that copying in and out is left aside."""

        def invoke_and_count(*arguments: Any) -> Any:
            before = self._executed()
            result = invoke(*arguments)
            self._invoked += self._executed() - before
            return result

        return invoke_and_count if self.active else invoke

    def call(self, part: str, graph: Hashable, run: Callable[[], Outputs]) -> list[Outputs]:
        """Adds what `run` invokes to `part`, and returns the outputs of each time that it ran.

        A graph's first call also prepares it, so that one is repeated for its count. No decode is made twice.
        """
        if not self.active:
            return [run()]
        outputs = []
        if graph not in self._warm:
            start = perf_counter()
            outputs.append(run())
            self._warm.add(graph)
            self.repeats_s += perf_counter() - start
        self._invoked = 0
        outputs.append(run())
        self.parts[part] = self.parts.get(part, 0) + self._invoked
        return outputs

    def _executed(self) -> int:
        assert self._answers
        os.pread(self._answers.fileno(), 1, ASKING)
        if not (answer := os.pread(self._answers.fileno(), 8, 0)):
            raise CannotMeasure("the QEMU plugin that counts instructions does not answer")
        return int.from_bytes(answer, sys.byteorder)


COUNTER = Counter()  # one for the process, as the plugin's count is
