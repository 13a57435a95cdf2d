"""Merges other stores' runs, traces, sign-offs and hunts into one. Only a fuller file replaces a readable one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import CannotMeasure, UsageError
from ..schema import Run
from ..support import cache
from .files import NOUNS, Damaged, Store, digest_of, parse_run
from .hunts import copy_hunts


@dataclass
class Merged:
    """How many files were new to the store."""

    runs: int = 0
    traces: int = 0  # including the files of evidence
    signoffs: int = 0
    problems: list[str] = field(default_factory=list)
    hunts: int = 0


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
            merged.hunts += copy_hunts(source, store)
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
        run = _parsed(path.name, content)
        held = run if _content(copy) == content else _readable(copy)
        if run is None:
            if held:
                continue
            # Copy it anyway: it may contain a failure, and sign-off must know that something is unread.
            merged.problems.append(f"{source.folder}: {path.name} cannot be read")
        elif held and _continues(held, run):
            continue
        elif held and _continues(run, held):
            held = None
        elif held and held != run:
            merged.problems.append(f"{source.folder}: {path.name} differs from the store's run; both are kept")
            copy = copy.with_stem(f"{re.sub(r'~.*', '', copy.stem)}~{digest_of(content)[:8]}")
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


def _continues(later: Run, earlier: Run) -> bool:
    """Whether `earlier` is the same run, saved before it ended. Replacing it then loses no cell."""
    if not earlier.interrupted or later == earlier or later.created < earlier.created:
        return False
    as_it_was = later.model_copy(update={"interrupted": True, "cells": earlier.cells, "created": earlier.created})
    return as_it_was == earlier and all(cell in later.cells for cell in earlier.cells)


def _readable(path: Path) -> Run | None:
    return _parsed(path.name, _content(path))


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _parsed(name: str, content: bytes) -> Run | None:
    try:
        return parse_run(name, content)
    except Damaged:
        return None
