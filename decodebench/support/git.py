"""Asking git a question."""

from contextlib import suppress
from pathlib import Path

from . import processes


def git(folder: Path, *arguments: str) -> str | None:
    """None outside a repository, or without git."""
    with suppress(OSError):
        done = processes.run(["git", *arguments], cwd=folder)
        if not done.returncode:
            return done.stdout.strip()
    return None
