"""Adds the runs, traces and sign-offs of other stores to one. No readable file is ever replaced."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import CannotMeasure, UsageError
from ..schema import Run
from ..support import cache
from .files import NOUNS, Damaged, Store, read_run


@dataclass
class Merged:
    """How many files were new to the store."""

    runs: int = 0
    traces: int = 0  # with the files of evidence
    signoffs: int = 0
    problems: list[str] = field(default_factory=list)


def merge(sources: Sequence[Path], store: Store) -> Merged:
    for folder in sources:
        if not (folder / "runs").is_dir():
            raise UsageError(f"{folder} is not a store: it has no runs folder; name the folder that --store named")
    store.prepare()
    merged = Merged()
    try:
        for source in map(Store, sources):
            _copy_traces(source, store, merged)  # first, so that a merge cut short leaves no run without them
            _copy_runs(source, store, merged)
            _copy_signoffs(source, store, merged)
    except OSError as error:
        raise CannotMeasure(f"cannot merge into {store.folder}: {error}") from error
    return merged


def _copy_traces(source: Store, store: Store, merged: Merged) -> None:
    for kind, noun in NOUNS.items():
        for path in sorted((source.folder / kind).glob("*.json.gz")):
            name = path.name.removesuffix(".json.gz")
            if store.content(kind, name) is not None:
                continue
            if source.content(kind, name) is None:
                merged.problems.append(f"{source.folder}: {noun} {name} is damaged")
            else:
                cache.write_atomically(store.content_path(kind, name), path.read_bytes())
                merged.traces += 1


def _copy_runs(source: Store, store: Store, merged: Merged) -> None:
    for path in source.run_paths():
        content = path.read_bytes()
        copy = store.folder / "runs" / path.name
        run, held = _readable(path), _readable(copy)
        if run is None:
            if held:
                continue
            # It is copied all the same: it may hold a failure, and sign-off must know that something is unread.
            merged.problems.append(f"{source.folder}: {path.name} cannot be read")
        elif held and held != run:
            merged.problems.append(f"{source.folder}: {path.name} differs from the store's run; both are kept")
            copy = copy.with_stem(f"{re.sub(r'~.*', '', copy.stem)}~{cache.file_digest(path)[:8]}")
            held = _readable(copy)
        if run and (lost := sum(not store.trace_path(name).exists() for name in _trace_names(run))):
            merged.problems.append(f"{source.folder}: run {run.id} lacks {lost} of its traces")
        if not held and (run or not copy.exists()):
            cache.write_atomically(copy, content)
            merged.runs += 1


def _copy_signoffs(source: Store, store: Store, merged: Merged) -> None:
    for path in source.signoff_paths():
        copy = store.signoff_path(path.stem)
        if not copy.exists():
            cache.write_atomically(copy, path.read_bytes())
            merged.signoffs += 1


def _trace_names(run: Run) -> set[str]:
    return {name for cell in run.cells for item in cell.items for name in (*item.traces, *item.reference_traces)}


def _readable(path: Path) -> Run | None:
    try:
        return read_run(path)
    except Damaged:
        return None
