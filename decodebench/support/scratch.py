"""Temporary folders that a later command clears, if a kill left them behind."""

import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "decodebench-"
MARK = ".in-use"  # locked for as long as its folder's owner lives


@contextmanager
def scratch_folder() -> Iterator[Path]:
    _clear_abandoned()
    with tempfile.TemporaryDirectory(prefix=PREFIX, ignore_cleanup_errors=True) as name:
        unlocked, contents = Path(name, "new"), Path(name, "files")
        with unlocked.open("wb") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX)
            unlocked.rename(Path(name, MARK))
            contents.mkdir()
            try:
                yield contents
            finally:
                shutil.rmtree(contents, ignore_errors=True)  # before the mark goes, in case a kill comes now


def _clear_abandoned() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError), (path / MARK).open("r+b") as mark:
            fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path)
