"""The store: a folder of immutable runs, with their traces beside them by content hash."""

import errno
import gzip
import hashlib
import zlib
from pathlib import Path

from ..defaults import DEFAULT_STORE
from ..errors import CannotMeasure, UsageError
from ..schema import FORMAT, Record, Run, Trace
from ..support.cache import write_atomically


class Damaged(Exception):
    """A file of the store cannot be read."""


class _Format(Record):
    format: int


class Store:
    def __init__(self, folder: Path | str = DEFAULT_STORE) -> None:
        self.folder = Path(folder)

    def prepare(self) -> None:
        """Find out before measuring, not after, that the store cannot be written."""
        try:
            write_atomically(self.folder / "runs" / ".writable", b"an empty file would fit on a full disk")
            (self.folder / "runs" / ".writable").unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(self._unwritable(error)) from None

    def add(self, run: Run) -> Path:
        path = self.folder / "runs" / f"{run.id}.json"
        self._write(path, run.model_dump_json().encode())
        return path

    def add_trace(self, trace: Trace) -> str:
        content = trace.model_dump_json(exclude_defaults=True).encode()
        name = _hash(content)
        if not self.has_trace(name):
            self._write(self.trace_path(name), gzip.compress(content, mtime=0))
        return name

    def trace_path(self, name: str) -> Path:
        return self.folder / "traces" / f"{Path(name).name}.json.gz"

    def trace(self, name: str) -> Trace:
        try:
            content = gzip.decompress(self.trace_path(name).read_bytes())
            if _hash(content) != name:
                raise ValueError("its content does not match its name")
            return Trace.model_validate_json(content)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise Damaged(f"trace {name} is missing or damaged") from error

    def has_trace(self, name: str) -> bool:
        """Whether it is there and sound."""
        try:
            self.trace(name)
        except Damaged:
            return False
        return True

    def run_paths(self) -> list[Path]:
        return sorted((self.folder / "runs").glob("*.json"))

    def signoff_path(self, name: str) -> Path:
        return self.folder / "signoffs" / f"{name}.json"

    def signoff_paths(self) -> list[Path]:
        return sorted((self.folder / "signoffs").glob("*.json"))

    def runs(self) -> tuple[list[Run], list[str]]:
        """Every readable run, oldest first, and a message for each file that is not."""
        runs, problems = [], []
        for path in self.run_paths():
            try:
                runs.append(read_run(path))
            except Damaged as error:
                problems.append(str(error))
        return sorted(runs, key=lambda run: (run.created, run.id)), problems

    def _write(self, path: Path, content: bytes) -> None:
        try:
            write_atomically(path, content)
        except OSError as error:
            raise CannotMeasure(self._unwritable(error)) from error

    def _unwritable(self, error: OSError) -> str:
        fix = "choose another with --store"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            fix = f"free some room, or {fix}"
        return f"cannot write to the store {self.folder}: {error.strerror}; {fix}"


def read_run(path: Path) -> Run:
    try:
        content = path.read_bytes()
        if (written := _Format.model_validate_json(content).format) > FORMAT:
            raise Damaged(f"{path.name} has format {written}; upgrade decodebench to read it")
        return Run.model_validate_json(content)
    except (OSError, ValueError) as error:
        raise Damaged(f"{path.name} is damaged") from error


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
