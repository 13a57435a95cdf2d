"""A summary of every run file, so that pages over a long history need not read them all.

It is derived: it lives in the cache, follows the store's files, and is built again if it is lost or damaged.
"""

import functools
import io
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from decodebench.errors import CannotMeasure
from decodebench.judge.accuracy import rate_under
from decodebench.schema import Cell, Run, SuiteInfo
from decodebench.store import Damaged, Store, read_run
from decodebench.support import cache

from .timeline import RunFile, Timeline

KIND = "dashboard"  # of cache entry
VERSION = 3  # of the columns below
TEXTS = ("stamp", "workload", "target", "state", "kinds", "root_kinds", "digest", "where")
NUMBERS = ("median_s", "fastest_s", "slowest_s", "memory_mb", "token_accuracy", "wer", "cer")
FLAGS = ("emulated",)
HEAD_KEYS = ("id", "label", "created", "revision", "machine", "interrupted")
FILES_AT_ONCE = 500  # bounds the memory of a first build

Track = Callable[[list[str]], Iterable[str]]  # shows progress over the files to read


class StoreIndex:
    def __init__(self, folder: Path) -> None:
        self._store = Store(folder)
        self._saved = cache.root() / KIND / f"{cache.digest(str(folder.resolve()), VERSION)}.parquet"
        self._lock = threading.Lock()
        self._files, self._cells = self._load()
        self._timeline: Timeline | None = None

    def timeline(self, track: Track = iter) -> Timeline:
        """The store as it is now. The same object comes back until a file changes."""
        with self._lock:
            stamps = _stamps(self._store.folder / "runs")
            if stamps != self._files.keys():
                self._update(stamps, track)
                self._save()
                self._timeline = None
            if self._timeline is None:
                self._timeline = Timeline(self._store, list(self._files.values()), self._cells)
            return self._timeline

    def _update(self, stamps: set[str], track: Track) -> None:
        files = {stamp: file for stamp, file in self._files.items() if stamp in stamps}
        frames, rows = [self._cells[self._cells["stamp"].isin(stamps)]], []
        for count, stamp in enumerate(track(sorted(stamps - files.keys())), 1):
            file = RunFile(stamp=stamp)
            try:
                run = read_run(self._store.folder / "runs" / file.name)
                files[stamp] = RunFile(stamp=stamp, head=_head(run), has_masks=bool(run.masks))
                rows += [_row(stamp, run, cell) for cell in run.cells]
            except Damaged as error:
                files[stamp] = RunFile(stamp=stamp, problem=str(error))
            if count % FILES_AT_ONCE == 0:
                frames.append(_frame(rows))
                rows = []
        self._files, self._cells = files, _joined([*frames, _frame(rows)])

    def _load(self) -> tuple[dict[str, RunFile], pd.DataFrame]:
        with suppress(OSError, ValueError, KeyError):
            cells = pd.read_parquet(self._saved, page_checksum_verification=True)
            files = map(RunFile.model_validate_json, cells.attrs.pop("files"))
            # A file that could not be read gets another try: its permissions or this program may have changed.
            return {file.stamp: file for file in files if file.head}, _joined([cells])
        return {}, _frame([])

    def _save(self) -> None:
        saved, content = self._cells.copy(deep=False), io.BytesIO()
        saved.attrs["files"] = [file.model_dump_json(exclude_defaults=True) for file in self._files.values()]
        saved.to_parquet(content, write_page_checksum=True)
        with suppress(OSError, CannotMeasure):  # without a cache, the next start is merely slower
            cache.write_atomically(cache.entry_path(KIND, self._saved.name), content.getvalue())


@functools.cache
def index_of(folder: Path) -> StoreIndex:
    """One for all the server's visitors."""
    return StoreIndex(folder)


def _stamps(folder: Path) -> set[str]:
    stamps = set()
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".json"):
                try:
                    stat = entry.stat()
                    stamps.add(f"{entry.name}/{stat.st_size}/{stat.st_mtime_ns}")
                except OSError:  # a broken link, which is then named as damaged
                    stamps.add(entry.name)
    return stamps


def _head(run: Run) -> Run:
    """Without anything that grows with the suite."""
    suite = SuiteInfo(name=run.suite.name, built_in=run.suite.built_in, from_store=run.suite.from_store)
    remeasured = [each.model_copy(update={"pairs": []}) for each in run.remeasurements[:1]]  # enough to tell its kind
    return Run(suite=suite, remeasurements=remeasured, **{key: getattr(run, key) for key in HEAD_KEYS})


def _row(stamp: str, run: Run, cell: Cell) -> dict[str, Any]:
    processes = cell.latency.processes if cell.latency else []
    samples = [sample for process in processes for sample in process.total_s]
    return {
        "stamp": stamp,
        "workload": cell.workload,
        "target": cell.target,
        "state": cell.state,
        "kinds": " ".join(sorted({finding.kind for finding in cell.findings})),
        "root_kinds": " ".join(sorted({each.kind for each in cell.findings if each.follows is None and each.fails})),
        "digest": cell.workload_digest or "",
        "where": _where(run, cell),
        "emulated": _is_emulated(cell),
        "median_s": cell.latency and cell.latency.median_s,
        "fastest_s": min(samples, default=None),
        "slowest_s": max(samples, default=None),
        "memory_mb": max((process.peak_memory / 1e6 for process in processes if process.peak_memory), default=None),
        "token_accuracy": cell.token_accuracy,
        "wer": rate_under("whisper", cell, "word"),
        "cer": rate_under("whisper", cell, "character"),
    }


def _is_emulated(cell: Cell) -> bool:
    return bool((cell.latency and cell.latency.emulated) or (cell.placement and cell.placement.emulated))


def _where(run: Run, cell: Cell) -> str:
    """Equal for cells whose times may share a chart."""
    machine = f"{run.machine.cpu or run.machine.arch}, {run.machine.cores} cores ({run.machine.id[:6]})"
    if _is_emulated(cell):
        return f"Emulated on {machine}"
    if cell.placement and cell.placement.remote:
        return f"Remote {cell.target}, driven from {machine}"
    return machine


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=[*TEXTS, *NUMBERS, *FLAGS]).astype(dict.fromkeys(TEXTS, "str"))
    types = dict.fromkeys(TEXTS, "category") | dict.fromkeys(NUMBERS, "float64") | dict.fromkeys(FLAGS, "bool")
    return frame.astype(types)


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """`concat` alone would spell out every category in every row."""
    frames = [frame for frame in frames if len(frame)] or [_frame([])]
    joined = pd.concat([frame[[*NUMBERS, *FLAGS]] for frame in frames], ignore_index=True)
    for name in TEXTS:
        joined[name] = pd.api.types.union_categoricals([frame[name] for frame in frames])
    return joined
