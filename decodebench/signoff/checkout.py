"""Whether the suite, what it points to and what ships are what was measured."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ..compare.sides import Place
from ..errors import UsageError
from ..families.checkpoints import Checkpoint
from ..schema import Cell
from ..support import cache
from ..targets.exports import MODEL_SUFFIXES
from .candidate import ReleaseCandidate
from .coverage import Coverage
from .report import Reason, Shipped
from .terms import Terms

SHIPPED_SUFFIXES = (*MODEL_SUFFIXES, ".safetensors", ".bin")  # of the files that count in a folder


def changes_since(candidate: ReleaseCandidate, terms: Terms, coverage: Coverage) -> list[Reason]:
    if terms.digest != candidate.revision.suite_digest:
        text = f"{terms.name} is not the suite that was measured: more than its [signoff] table has changed"
        fix = "Measure it again, or pass the measured suite with --suite."
        return [Reason(effect="incomplete", text=text, fix=fix, command=coverage.command())]
    stale: dict[str, list[Place]] = {}
    for place in coverage.required:
        if measured := coverage.chosen(place):
            for what in _changed(terms, candidate, measured.cell):
                stale.setdefault(what, []).append(place)
    return [
        Reason(
            effect="incomplete",
            text=f"measured with other {what} than the suite now points to",
            places=places,
            command=coverage.command(places),
        )
        for what, places in stale.items()
    ]


def shipped_files(paths: Sequence[Path], coverages: list[Coverage]) -> list[Shipped]:
    def measured_by(digest: str) -> list[Place]:
        cells = (each for coverage in coverages for complete in coverage.complete.values() for each in complete)
        return list(dict.fromkeys(each.place for each in cells if digest in each.cell.artifacts.values()))

    shipped = []
    for path in paths:
        inside = sorted(file for file in path.rglob("*") if file.suffix in SHIPPED_SUFFIXES and file.is_file())
        if not inside and not path.is_file():
            raise UsageError(f"--ship: {path} is neither a file nor a folder of {', '.join(SHIPPED_SUFFIXES)} files")
        for file in inside or [path]:
            try:
                digest = cache.file_digest(file)
            except OSError as error:
                raise UsageError(f"--ship: cannot read {file}: {error.strerror}") from None
            name = os.path.relpath(file, path.parent)
            shipped.append(Shipped(name=name, sha256=digest, measured_by=measured_by(digest)))
    return shipped


def unmeasured(shipped: list[Shipped]) -> list[Reason]:
    fix = "Name it as the `artifact` of a required target (or as a model's `source`), and measure again."
    return [
        Reason(effect="incomplete", text=f"no required cell measured {file.name} (SHA-256 {file.sha256[:12]})", fix=fix)
        for file in shipped
        if not file.measured_by
    ]


def _changed(terms: Terms, candidate: ReleaseCandidate, cell: Cell) -> Iterator[str]:
    """Which of "inputs", "weights" and "files" are no longer those that the cell measured."""
    workload = terms.workloads[cell.workload]
    if workload.item_digests is not None and workload.item_digests != candidate.items.get(cell.workload):
        yield "inputs"
    checkpoint = Checkpoint(workload.model, workload.checkpoint)
    if cell.model and checkpoint.weights and checkpoint.digest != cell.model.digest:
        yield "weights"
    if path := terms.targets[cell.target].own_file:
        with suppress(FileNotFoundError):
            files = [path] if path.is_file() else [file for file in path.iterdir() if file.name in cell.artifacts]
            if any(cache.file_digest(file) not in cell.artifacts.values() for file in files):
                yield "files"
