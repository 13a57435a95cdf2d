"""decodebench dashboard"""

import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..defaults import DEFAULT_STORE
from ..errors import CannotMeasure, UsageError

LOOPBACK = "127.0.0.1"


def dashboard(
    store: Annotated[
        Path | None, typer.Option("--store", metavar="DIR", help="The folder of stored runs. Default: .decodebench.")
    ] = None,
    example: Annotated[bool, typer.Option("--example", help="Show the recorded history of real faults.")] = False,
    port: Annotated[
        int | None, typer.Option("--port", metavar="N", min=1, max=65535, help="Default: 8501, or the next free one.")
    ] = None,
) -> None:
    """Serve the dashboard on this machine until Ctrl-C."""
    from ..support import bundled, processes

    if example and store:
        raise UsageError("give --store or --example, not both")
    folder = bundled.EXAMPLE if example else store or DEFAULT_STORE
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"the store {folder} is not a folder")
    # As flags, these outrank any Streamlit setting in the environment.
    flags = [f"--server.address={LOOPBACK}", "--browser.gatherUsageStats=false"]
    if port:
        _require_free(port)
        flags.append(f"--server.port={port}")
    command: list[str | Path] = [sys.executable, "-u", bundled.DASHBOARD / "app.py", f"--store={folder}", *flags]
    # Sign-off looks for a suite in the working folder, and yours is not the example's.
    server = processes.start(command, cwd=folder if example else None)
    try:
        if status := server.wait():
            raise CannotMeasure(f"the dashboard's server ended with status {status}")
    except KeyboardInterrupt:
        pass
    finally:
        processes.kill(server)


def _require_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise UsageError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
