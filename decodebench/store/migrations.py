"""Converts runs and sign-off records from format 1 to format 2 when they are read. Files are never rewritten."""

import hashlib
import json
from pathlib import PurePosixPath

from ..schema import FORMAT, Cell, Margins, Remeasurement, Run
from ..schema.releases import SignedOff

_CUT_SHORT = "not every item was measured"  # how format 1's note for `Cell.cut_short` begins
_FIRST_MARGINS = Margins(smallest_change=1.05, same_within=1.08)


def from_format_1(run: Run) -> Run:
    changes = {
        "format": FORMAT,
        "suite": run.suite.model_copy(update={"path": _path_of(run.suite.name)}),
        "cells": [_cell(cell, run) for cell in run.cells],
        "remeasurements": list(map(_with_margins, run.remeasurements)),
    }
    return run.model_copy(update=changes)


def release_from_format_1(record: SignedOff) -> SignedOff:
    """Fills in the record's suite. Its number stays 0, so it sorts before later formats' records, by its time."""
    return record.model_copy(update={"suite": record.suite or "decodebench.toml"})


def _path_of(name: str) -> str:
    """A suite's path from its format 1 name, which is relative to where it ran, usually the repository's top."""
    path = PurePosixPath(name)
    return path.name if path.is_absolute() or ".." in path.parts else name


def _cell(cell: Cell, run: Run) -> Cell:
    # Remeasurements name their cells by this hash. It includes the revision, so it never matches across revisions.
    facts = [run.revision.id, cell.workload_digest, cell.settings, cell.versions, cell.artifacts]
    changes = {
        "identity": hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16],
        "own_code": cell.backend in ("plugin", "app") or not cell.settings.keys().isdisjoint(("python", "features")),
        "cut_short": cell.cut_short or next((note for note in cell.notes if note.startswith(_CUT_SHORT)), None),
    }
    return cell.model_copy(update=changes)


def _with_margins(attempt: Remeasurement) -> Remeasurement:
    return attempt if "margins" in attempt.model_fields_set else attempt.model_copy(update={"margins": _FIRST_MARGINS})
