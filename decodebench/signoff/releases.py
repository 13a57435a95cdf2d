"""The store's record of what has been signed off, from which the next release takes its base."""

from datetime import UTC, datetime
from pathlib import Path

from ..errors import UsageError
from ..schema import FORMAT
from ..schema.releases import SignedOff
from ..store import Damaged, Store
from ..store.migrations import release_from_format_1
from ..support.cache import write_atomically
from .report import Release, Report


def read_record(path: Path) -> SignedOff:
    try:
        signed = SignedOff.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Damaged(f"{path.parent.name}/{path.name} is damaged") from error
    return signed if signed.format >= FORMAT else release_from_format_1(signed)


def recorded(store: Store) -> list[SignedOff]:
    """In the order in which they were recorded. Only merged stores need the clock, for a tie. Raises Damaged."""
    return sorted(map(read_record, store.signoff_paths()), key=lambda each: (each.number, each.signed, each.key))


def is_recorded(store: Store, release: Release) -> bool:
    return any(each.is_of(release.key, release.runs[-1].id) for each in recorded(store))


def record(store: Store, report: Report) -> None:
    """Only a `go` is recorded, and only once."""
    head = report.head
    if report.verdict != "go" or head is None or is_recorded(store, head):
        return
    signed = SignedOff(
        format=FORMAT,
        number=1 + max((each.number for each in recorded(store)), default=0),
        key=head.key,
        name=head.name,
        suite=report.suite,
        commit=head.commit,
        signed=datetime.now(UTC),
        runs=[run.id for run in head.runs],
        named=[run.id for run in head.runs if run.named],
        places=[(entry.workload, entry.target) for entry in report.matrix if entry.required],
        drift=report.drift,
    )
    try:
        write_atomically(store.signoff_path(f"{signed.number:06}-{signed.key}"), signed.model_dump_json().encode())
    except OSError as error:
        raise UsageError(f"cannot record the sign-off in {store.folder}: {error.strerror}; use --no-record") from None
