"""The store's record of what has been signed off, from which the next release takes its base."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ..compare.sides import Place
from ..errors import UsageError
from ..schema import Record
from ..store import Damaged, Store
from ..support.cache import write_atomically
from .candidate import ReleaseCandidate
from .report import Release, Report
from .terms import Terms


class SignedOff(Record):
    key: str
    name: str
    suite: str | None = None
    signed: datetime
    runs: list[str]
    named: list[str]  # those of the runs that said which weights and inputs were meant
    places: list[tuple[str, str]]


def read_record(path: Path) -> SignedOff:
    try:
        return SignedOff.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Damaged(f"{path.parent.name}/{path.name} is damaged") from error


def last_before(store: Store, head: ReleaseCandidate, terms: Terms, of_file: Collection[str]) -> SignedOff | None:
    """A release that is signed off keeps its base, whatever is signed off later.

    The suite's own releases, whose runs are among `of_file`, come first, and then those of a suite that shares a
    workload with it.
    """
    records = sorted(map(read_record, store.signoff_paths()), key=lambda record: (record.signed, record.key))
    alike = (each for each in records if each.key == head.key or head.is_all_of(each.runs))
    if own := next((each for each in alike if not head.is_upgraded_since(each.runs)), None):
        records = [each for each in records if each.signed < own.signed]
    workloads = {workload for workload, _ in terms.required}
    related = [each for each in records if any(workload in workloads for workload, _ in each.places)]
    of_suite = [
        each
        for each in records
        if any(run in of_file for run in each.named) or (each in related and each.suite == terms.file.name)
    ]
    return next(reversed(of_suite or related), None)


def places_signed(store: Store, release: ReleaseCandidate) -> list[Place]:
    """The cells that were required of it. None if it was never signed off."""
    ids = {run.id for run in release.named}
    records = (each for each in readable_records(store) if ids.intersection(each.named))
    return list(dict.fromkeys(place for each in records for place in each.places))


def readable_records(store: Store) -> Iterator[SignedOff]:
    """It is for `last_before` to report the others."""
    for path in store.signoff_paths():
        with suppress(Damaged):
            yield read_record(path)


def record(store: Store, report: Report) -> None:
    """Only a `go` is recorded, and only once. Its suites are signed at one moment, so none is another's base."""
    now = datetime.now(UTC)
    for each in report.suites if report.verdict == "go" else ():
        if each.head and not any(path.stem.endswith(f"-{each.head.key}") for path in store.signoff_paths()):
            _write(store, each, each.head, now)


def _write(store: Store, report: Report, head: Release, now: datetime) -> None:
    signed = SignedOff(
        key=head.key,
        name=head.name,
        suite=report.suite,
        signed=now,
        runs=[run.id for run in head.runs],
        named=[run.id for run in head.runs if run.named],
        places=[(entry.workload, entry.target) for entry in report.matrix if entry.required],
    )
    path = store.signoff_path(f"{signed.signed:%Y%m%d-%H%M%S-%f}-{signed.key}")
    try:
        write_atomically(path, signed.model_dump_json().encode())
    except OSError as error:
        raise UsageError(f"cannot record the sign-off in {store.folder}: {error.strerror}; use --no-record") from None
