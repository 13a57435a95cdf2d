"""An application that is a program. It is started once for each input, and never through a shell."""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any

from ..errors import CannotMeasure, Fault
from ..request import Output
from .processes import Processes
from .results import LONGEST, NotText, from_stdout

MOST_BYTES = 8 * LONGEST
LAST_WORDS = 600  # bytes of its stderr


class Program:
    """`values` replace the {name} placeholders in the command. Other braces stay as they are."""

    def __init__(self, command: list[str], values: dict[str, Any], processes: Processes) -> None:
        self._command, self._values, self._processes = command, values, processes

    def transcribe(self, path: str, language: str | None) -> Output:
        return from_stdout(self._run({"audio": path, "language": language or "auto"}, b""), of_speech=True)

    def reply(self, prompt: Any) -> Output:
        return from_stdout(self._run({}, f"{json.dumps(prompt)}\n".encode()), of_speech=False)

    def _run(self, values: dict[str, Any], given: bytes) -> bytes:
        """Returns its stdout. Streams are files, since a server that it leaves running would keep a pipe open."""
        program, *arguments = (_filled(each, {**self._values, **values}) for each in self._command)
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            stdin.write(given)
            stdin.seek(0)
            try:
                child = subprocess.Popen(
                    [os.path.expanduser(program), *arguments],  # noqa: PTH111 (a Path would drop "./")
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                )
            except OSError as error:
                problem = f"{program} cannot be started: {error.strerror}"
                raise CannotMeasure(f"{problem}; check its path and its #! line") from error
            code = self._processes.wait(child, kill_if=lambda: _size(stdout) > MOST_BYTES)
            if _size(stdout) > MOST_BYTES:
                raise NotText(f"it printed over {MOST_BYTES:,} bytes")
            if code:
                raise _failure(Path(program).name, code, _end_of(stderr) or _end_of(stdout))
            stdout.seek(0)
            return stdout.read()


def _filled(argument: str, values: dict[str, Any]) -> str:
    """Fills in {name} placeholders in one pass, so that braces in a clip's name are left alone."""

    def value(place: re.Match[str]) -> str:
        found = values.get(place[1], place[0])
        return json.dumps(found) if isinstance(found, bool) else str(found)

    return re.sub(r"\{([^{}]+)\}", value, argument)


def _failure(name: str, code: int, said: str) -> Exception:
    if code == -signal.SIGKILL:
        return CannotMeasure(f"{name} was killed, most likely for lack of memory; free some, or use --jobs 1")
    how = f"exited with code {code}" if code > 0 else f"died of {signal.Signals(-code).name}"
    return Fault(f"{name} {how}: {said}".removesuffix(": "))


def _size(stream: IO[bytes]) -> int:
    return os.fstat(stream.fileno()).st_size


def _end_of(stream: IO[bytes]) -> str:
    stream.seek(max(_size(stream) - LAST_WORDS, 0))
    return " ".join(stream.read(LAST_WORDS).decode(errors="replace").split())
