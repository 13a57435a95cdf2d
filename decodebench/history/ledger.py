"""The notes that asv's processes leave in a package's history: each commit's run, or why there is none."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import CannotMeasure, UsageError
from ..schema import Run
from ..store import Damaged, Store, read_run
from ..support import cache

FOLDER = "measured"  # in the asv project
_FAILURES: dict[type[Exception], str] = {UsageError: "usage-error.txt", CannotMeasure: "cannot-measure.txt"}


def current(ledger: Path, commit: str) -> Path:
    """The file that records the id of the commit's run in the current walk."""
    return ledger / f"{commit}.current"


def start_walk(ledger: Path, commits: Iterable[str]) -> None:
    for commit in commits:
        current(ledger, commit).unlink(missing_ok=True)
    for name in _FAILURES.values():
        (ledger / name).unlink(missing_ok=True)


def noted_run(store: Store, note: Path) -> Run | None:
    with suppress(OSError, Damaged):
        return read_run(store.folder / "runs" / f"{note.read_text()}.json")
    return None


@contextmanager
def noting_failure(ledger: Path | None) -> Iterator[None]:
    """Saves an error's message in the ledger for the command that started asv, since asv drops exceptions."""
    try:
        yield
    except Exception as error:
        for kind, name in _FAILURES.items():
            if ledger and isinstance(error, kind):
                cache.write_atomically(ledger / name, str(error).encode(errors="backslashreplace"))
        raise


def noted_failure(ledger: Path, kind: type[Exception]) -> str | None:
    note = ledger / _FAILURES[kind]
    return note.read_text(encoding="utf-8") if note.exists() else None
