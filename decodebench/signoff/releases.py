"""The store's record of what has been signed off, from which the next release takes its base."""

from datetime import UTC, datetime
from pathlib import Path

from ..compare.sides import Place
from ..errors import UsageError
from ..schema import Record
from ..store import Damaged, Store
from ..support.cache import write_atomically
from .candidate import ReleaseCandidate
from .report import Report


class SignedOff(Record):
    key: str
    name: str
    signed: datetime
    runs: list[str]
    named: list[str]  # those of the runs that said which weights and inputs were meant
    places: list[tuple[str, str]]


def read_record(path: Path) -> SignedOff:
    try:
        return SignedOff.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Damaged(f"{path.parent.name}/{path.name} is damaged") from error


def last_before(store: Store, head: ReleaseCandidate, places: list[Place]) -> SignedOff | None:
    """A release that is signed off keeps its base, whatever is signed off later. Other suites' releases don't count."""
    records = sorted(map(read_record, store.signoff_paths()), key=lambda record: (record.signed, record.key))
    workloads = {workload for workload, _ in places}
    last = None
    for record in records:
        if record.key == head.key or head.is_all_of(record.runs):
            break
        if any(workload in workloads for workload, _ in record.places):
            last = record
    return last


def record(store: Store, report: Report) -> None:
    """Only a `go` is recorded, and only once."""
    if report.verdict != "go" or report.head is None:
        return
    if any(path.stem.endswith(f"-{report.head.key}") for path in store.signoff_paths()):
        return
    signed = SignedOff(
        key=report.head.key,
        name=report.head.name,
        signed=datetime.now(UTC),
        runs=[run.id for run in report.head.runs],
        named=[run.id for run in report.head.runs if run.named],
        places=[(entry.workload, entry.target) for entry in report.matrix if entry.required],
    )
    path = store.signoff_path(f"{signed.signed:%Y%m%d-%H%M%S-%f}-{signed.key}")
    try:
        write_atomically(path, signed.model_dump_json().encode())
    except OSError as error:
        raise UsageError(f"cannot record the sign-off in {store.folder}: {error.strerror}; use --no-record") from None
