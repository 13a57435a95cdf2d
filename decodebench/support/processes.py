"""Child processes that never outlive the host."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


def _die_with_parent() -> None:
    if _libc:
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def start(command: Sequence[str | Path], **options: Any) -> subprocess.Popen[Any]:
    """In a process group of its own, so that Ctrl-C reaches the host alone and `kill` reaches every descendant."""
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
    return subprocess.CompletedProcess(command, child.returncode, stdout, stderr)


def last_words(output: str, length: int = 600) -> str:
    return " ".join(output.split())[-length:]
