"""A server that we start on loopback. It is in the worker's process group, and so ends with it."""

from __future__ import annotations

import ipaddress
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic, sleep

from ..errors import CannotMeasure, Refused

HOST = "127.0.0.1"
START_S, LOOK_S = 540, 0.05  # the host waits a little longer for a load
LAST_WORDS, LAST_LINES = 600, 2  # the most bytes and lines of its output that an error shows
LISTENING = "0A"  # in /proc/net/tcp


class Ended(Exception):
    """The server's process is gone."""

    def __init__(self, code: int, said: str) -> None:
        super().__init__(f"{f'exited with code {code}' if code >= 0 else f'died of signal {-code}'}: {said}")
        self.code = code


class ServerProcess:
    """`command` gets the port to listen on."""

    def __init__(self, command: Callable[[int], list[str]], cwd: str) -> None:
        with socket.create_server((HOST, 0)) as free:
            self.port = free.getsockname()[1]
        self._log, arguments = tempfile.TemporaryFile(), command(self.port)  # noqa: SIM115 (for the worker's life)
        try:
            self._child = subprocess.Popen(
                arguments, cwd=cwd, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log
            )
        except OSError as error:
            raise CannotMeasure(f"{arguments[0]} cannot be started: {error.strerror}") from error

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        """Polls `is_ready` until it is true. Raises Ended if the server exits first."""
        deadline = monotonic() + START_S
        while True:
            self.require_alive()
            self._require_loopback()
            if is_ready():
                return self._require_loopback()
            if monotonic() > deadline:
                raise CannotMeasure(f"the server did not answer within {START_S} s: {self._last_words()}")
            sleep(LOOK_S)

    def require_alive(self, patience_s: float = 0) -> None:
        """Raises Ended if the server exits within `patience_s`. A dying one drops its connections just before."""
        with suppress(subprocess.TimeoutExpired):
            raise Ended(self._child.wait(patience_s), self._last_words())

    def _require_loopback(self) -> None:
        if open_to := next((each for each in _addresses(self.port) if not each.is_loopback), None):
            self._child.kill()
            raise Refused(f"the server listened on {open_to}, and was stopped; tell it {{host}} in `command`")

    def _last_words(self) -> str:
        start = max(os.fstat(self._log.fileno()).st_size - LAST_WORDS, 0)
        lines = os.pread(self._log.fileno(), LAST_WORDS, start).decode(errors="replace").strip().splitlines()
        return " ".join(" ".join(lines[-LAST_LINES:]).split())


def _addresses(port: int) -> Iterator[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    """The addresses that something listens on at this port. The kernel prints them as 32-bit hex words."""
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for _, local, _, state, *_ in map(str.split, table.read_text().splitlines()[1:]):
            digits, _, own_port = local.partition(":")
            if state == LISTENING and int(own_port, 16) == port:
                words = (int(digits[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(digits), 8))
                address = ipaddress.ip_address(b"".join(words))
                yield getattr(address, "ipv4_mapped", None) or address
