"""The team's own function or program, given what a user would give it. docs/applications.md is the manual."""

from __future__ import annotations

import os
import wave
from pathlib import Path
from typing import Any

from ..application.function import Function
from ..application.processes import Processes
from ..application.program import Program
from ..application.results import NotText
from ..clock import Clock
from ..recorder import Recorder
from ..request import Output, Request
from .base import Adapter


class Application(Adapter):
    def __init__(
        self,
        call: str | None,
        command: list[str] | None,
        settings: dict[str, Any],
        cwd: str,
        variables: dict[str, str | None],
        model: str,
        file: str | None = None,
        artifact: str | None = None,
    ) -> None:
        os.chdir(cwd)
        set_variables(variables)
        self._processes = Processes(with_this_one=bool(call))
        self._application: Function | Program
        if call and file:
            with self._processes.followed():
                self._application = Function(file, call.rpartition(":")[2], settings, artifact)
        else:
            values = {**settings, "model": model, "artifact": artifact}
            self._application = Program(command or [], values, self._processes)

    def check(self, request: Request) -> None:
        """Writes a clip that is only part of a file to a WAV file of its own, before timing starts."""
        (given,) = request.given
        self._part = as_wave(given) if "samples" in given else None

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        (given,) = request.given
        try:
            with self._processes.followed():
                if "audio" in given:
                    return [self._application.transcribe(self._part or given["audio"], given["language"])]
                return [self._application.reply(given["prompt"])]
        except NotText as error:
            return [Output([], text=str(error), bad_output=True)]

    def peak_memory(self) -> int | None:
        return self._processes.peak_memory


def set_variables(variables: dict[str, str | None]) -> None:
    """Sets environment variables. A value of None unsets one."""
    for name, value in variables.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


def as_wave(given: dict[str, Any], number: int = 0) -> str:
    """Writes the samples as a 16-bit mono WAV file, which every program reads, and returns its path."""
    audio, rate, path = given["samples"], given["rate"], Path(given["folder"], f"part-{os.getpid()}-{number}.wav")
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((audio * 2**15).round().clip(-(2**15), 2**15 - 1).astype("<i2").tobytes())
    return str(path)
