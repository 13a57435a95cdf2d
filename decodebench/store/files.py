"""The store: a folder of runs, with their evidence and traces beside them by content hash."""

import errno
import gzip
import hashlib
import shutil
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ..defaults import DEFAULT_STORE
from ..errors import CannotMeasure, UsageError
from ..schema import FORMAT, CellEvidence, Record, Run, Trace
from ..support.cache import write_atomically
from .migrations import from_format_1

TRACES, EVIDENCE = "traces", "evidence"  # the folders whose files are named by the hash of their content
NOUNS = {TRACES: "trace", EVIDENCE: "evidence"}
LONGEST_WRITE_S = 600  # a younger partial file may be another run's

T = TypeVar("T", bound=Record)


class Damaged(Exception):
    """A file of the store cannot be read."""


class _Format(Record):
    format: int


class Store:
    def __init__(self, folder: Path | str = DEFAULT_STORE) -> None:
        self.folder = Path(folder)

    def prepare(self) -> None:
        """Checks that the store is writable before anything is measured, and removes what killed writes left."""
        try:
            write_atomically(self.folder / "runs" / ".writable", b"an empty file would fit on a full disk")
            (self.folder / "runs" / ".writable").unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(self._unwritable(error)) from None
        self._clear_killed_writes()

    def _clear_killed_writes(self) -> None:
        for partial in self.folder.glob("*/.partial-*"):
            with suppress(OSError):
                if time.time() - partial.stat().st_mtime > LONGEST_WRITE_S:
                    shutil.rmtree(partial)

    def add(self, run: Run) -> Path:
        path = self.run_path(run.id)
        self.write(path, run.model_dump_json().encode())
        return path

    def add_trace(self, trace: Trace) -> str:
        return self.add_content(TRACES, trace.model_dump_json(exclude_defaults=True).encode())

    def add_evidence(self, evidence: CellEvidence) -> str:
        return self.add_content(EVIDENCE, evidence.model_dump_json().encode())

    def trace(self, name: str) -> Trace:
        return self._parsed(TRACES, name, Trace)

    def evidence(self, name: str) -> CellEvidence:
        return self._parsed(EVIDENCE, name, CellEvidence)

    def trace_path(self, name: str) -> Path:
        return self.content_path(TRACES, name)

    def has_trace(self, name: str) -> bool:
        return self.content(TRACES, name) is not None

    def content_path(self, kind: str, name: str) -> Path:
        return self.folder / kind / f"{Path(name).name}.json.gz"

    def add_content(self, kind: str, content: bytes) -> str:
        name = digest_of(content)
        if self.content(kind, name) is None:
            self.write(self.content_path(kind, name), gzip.compress(content, mtime=0))
        return name

    def content(self, kind: str, name: str) -> bytes | None:
        """The decompressed content, or None if the file is missing or does not match its hash."""
        try:
            content = gzip.decompress(self.content_path(kind, name).read_bytes())
        except (OSError, EOFError, ValueError, zlib.error):
            return None
        return content if digest_of(content) == name else None

    def _parsed(self, kind: str, name: str, record: type[T]) -> T:
        try:
            return record.model_validate_json(self.content(kind, name) or b"")
        except ValueError as error:
            raise Damaged(f"{NOUNS[kind]} {name} is missing or damaged") from error

    def run_path(self, name: str) -> Path:
        return self.folder / "runs" / f"{name}.json"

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

    def write(self, path: Path, content: bytes) -> None:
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
        return parse_run(path.name, path.read_bytes())
    except OSError as error:
        raise Damaged(f"{path.name} is damaged") from error


def parse_run(name: str, content: bytes) -> Run:
    with suppress(ValueError):
        run = Run.model_validate_json(content)
        if "format" in run.model_fields_set and run.format <= FORMAT:
            return run if run.format == FORMAT else from_format_1(run)
    with suppress(ValueError):
        if (written := _Format.model_validate_json(content).format) > FORMAT:
            raise Damaged(f"{name} has format {written}; upgrade decodebench to read it")
    raise Damaged(f"{name} is damaged")


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
