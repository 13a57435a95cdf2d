"""The series that asv tracks, and their values in stored runs. In asv lower is better, so all count what is bad."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from ..judge.accuracy import current_rate
from ..judge.base import finding_kinds
from ..judge.mismatch import NEAR_TIE
from ..schema import Cell, Machine, Record, Run, Samples
from ..support import cache
from ..targets.base import BACKENDS, Keys

SKIPPED = math.nan  # asv's mark for a benchmark that does not apply
# asv stores a count under its kind's name, so the order is free. A near-tie fails nothing.
KINDS = sorted(kind for kind in finding_kinds() if kind != NEAR_TIE.name)
FAILING_CELLS = "findings.suite.track_failing_cells"
INSTRUCTIONS = "instructions"  # a group of series
# Target keys that are under test or change no result. Changing them does not start a new series.
_NOT_IN_VERSION = {"with", "requirements", "python", "artifact", "encoder_artifact", "timeout", "workloads"}

Value = float | dict[str, Any]  # a number, asv's {"samples", "number"}, or {"error": reason}


class Tracked(Record):
    """A cell whose series asv tracks."""

    workload: str
    target: str
    version: str
    timed_items: int | None
    transcribed: bool
    counted_version: str | None = None  # version of its instruction series, ignoring weights; None if uncounted


class Catalog(Record):
    """The cells that asv tracks. asv discovers them at one commit, and asks every other commit for the same ones."""

    cells: list[Tracked]
    selection: str = ""
    fingerprint: str = ""  # digest of all that a result depends on, except the pin that a history varies


@dataclass(frozen=True)
class Series:
    group: str
    name: str
    unit: str
    read: Callable[[Cell], list[float]]  # one number a parameter; if sampled, one a process
    sampled: bool = False
    kinds: Sequence[str] = ()
    needs_transcripts: bool = False


def version_of(workload_digest: str | None, settings: dict[str, Any]) -> str:
    backend = BACKENDS.get(settings.get("backend", ""))
    keys = backend.keys_type if backend else Keys
    defaults = {field.alias or name: field.default for name, field in keys.model_fields.items()}
    own = {key: value for key, value in settings.items() if key not in _NOT_IN_VERSION and value != defaults.get(key)}
    return cache.digest(workload_digest, sorted(own.items()))


def _known(value: float | None) -> list[float]:
    return [] if value is None else [value]


def _token_error_rate(cell: Cell) -> list[float]:
    return [] if cell.token_accuracy is None else [1 - cell.token_accuracy]


def why_no_samples(cell: Cell) -> str | None:
    """Why the cell adds nothing to the time and memory series, or None if it does add to them."""
    if not cell.latency:
        return "it was not timed"
    if cell.latency.emulated:
        return "it ran on an emulator"
    return f"it was reused from run {cell.reused_from}" if cell.reused_from else None


def _each_process(read: Callable[[Samples], Sequence[float]]) -> Callable[[Cell], list[float]]:
    """Makes a reader that gives one median per process, since repeats within a process are correlated."""

    def medians(cell: Cell) -> list[float]:
        if not cell.latency or why_no_samples(cell):
            return []
        return [median(repeats) for repeats in map(read, cell.latency.processes) if repeats]

    return medians


def _quiet(times: list[float], process: Samples) -> list[float]:
    """The times taken on an idle machine. If they cannot be matched to the busy marks, any busy mark drops all."""
    if len(times) != len(process.busy):
        return [] if any(process.busy) else times
    return [each for each, busy in zip(times, process.busy, strict=True) if not busy]


def _wall_time_series(name: str, read: Callable[[Samples], list[float]]) -> Series:
    return Series("latency", name, "seconds", _each_process(lambda own: _quiet(read(own), own)), sampled=True)


def _instruction_series(name: str) -> Series:
    def read(cell: Cell) -> list[float]:
        return [getattr(cell.instructions, name)] if cell.instructions else []

    return Series(INSTRUCTIONS, name, "instructions", read)


def _counts(cell: Cell) -> list[float]:
    return [] if cell.status == "skipped" else [sum(each.kind == kind for each in cell.findings) for kind in KINDS]


def _transcript_series(name: str, unit: str) -> Series:
    def read(cell: Cell) -> list[float]:
        return _known(current_rate(cell, unit))

    return Series("accuracy", name, f"errors a {unit}", read, needs_transcripts=True)


SERIES = (
    Series("findings", "count", "findings", _counts, kinds=KINDS),
    Series("findings", "unmeasured", "cells", lambda cell: [int(cell.status in ("error", "skipped"))]),
    Series("accuracy", "token_error_rate", "errors a token", _token_error_rate),
    _transcript_series("normalised_wer", "word"),
    _transcript_series("normalised_cer", "character"),
    _wall_time_series("total", lambda own: own.total_s),
    _wall_time_series("first_token", lambda own: own.first_token_s),
    _wall_time_series("per_token", lambda own: own.per_token_s),
    # Waiting for a core takes no CPU time, so a busy machine's samples are kept.
    Series("latency", "cpu", "seconds", _each_process(lambda own: own.cpu_s), sampled=True),
    Series(
        "latency", "forward_calls", "calls", lambda cell: _known((cell.latency and cell.latency.forward_calls) or None)
    ),
    Series("memory", "peak", "bytes", _each_process(lambda own: _known(own.peak_memory)), sampled=True),
    _instruction_series("total"),
    _instruction_series("per_token"),
)


def _tracked_series(catalog: Catalog) -> Iterator[tuple[str, Tracked, Series]]:
    """Each series with its name and cell. asv allows only word characters, which also keeps markup off its pages."""
    spelled = [re.sub(r"\W", "_", f"{cell.workload}_on_{cell.target}").lstrip("_") for cell in catalog.cells]
    uses = Counter(spelled)
    for name, cell in zip(spelled, catalog.cells, strict=True):
        if uses[name] > 1:
            name += f"_{cache.digest(cell.workload, cell.target)[:6]}"
        for series in SERIES:
            if series.group == INSTRUCTIONS and cell.counted_version is None:
                continue
            if cell.transcribed or not series.needs_transcripts:
                yield f"{series.group}.{name}.track_{series.name}", cell, series


def benchmarks(catalog: Catalog) -> dict[str, dict[str, Any]]:
    """Each benchmark's name, and its attributes as asv knows them."""
    # This series never restarts, so a fault cannot arrive unseen together with a new workload or new weights.
    described: dict[str, dict[str, Any]] = {FAILING_CELLS: {"unit": "cells", "version": catalog.selection}}
    for name, cell, series in _tracked_series(catalog):
        described[name] = {"unit": series.unit, "version": _version(cell, series)}
        if series.kinds:
            described[name] |= {"params": list(series.kinds), "param_names": ["kind"]}
    return described


def _version(cell: Tracked, series: Series) -> str:
    if series.group == INSTRUCTIONS:
        return cache.digest(cell.counted_version, cell.timed_items)
    return cache.digest(cell.version, cell.timed_items) if series.group == "latency" else cell.version


def values(catalog: Catalog, runs: Sequence[Run], machine: Machine | None = None) -> dict[str, list[Value]]:
    """For each benchmark, one value a parameter. `runs` are of one commit.

    Samples are taken only from the cells that `machine` measured, which by default is the one that started their run.
    """
    failing = {(cell.workload, cell.target) for run in runs for cell in run.cells if cell.status == "fail"}
    found: dict[str, list[Value]] = {FAILING_CELLS: [len(failing)]}
    for name, tracked, series in _tracked_series(catalog):
        cells = []
        for run in runs:
            if series.group in ("latency", INSTRUCTIONS) and run.suite.timed_items != tracked.timed_items:
                continue
            own = [cell for cell in run.cells if is_tracked_as(cell, tracked, series.group)]
            if series.sampled:
                own = [cell for cell in own if run.machine_of(cell).id == (machine or run.machine).id]
            cells += own
        found[name] = _value(series, cells)
    return found


def is_tracked_as(cell: Cell, tracked: Tracked, group: str = "") -> bool:
    """Whether the cell belongs to `tracked`'s series of `group`."""
    if (cell.workload, cell.target) != (tracked.workload, tracked.target):
        return False
    if cell.workload_digest is None:  # its model was unavailable, and that error must be seen
        return True
    if group == INSTRUCTIONS:  # these series continue across new weights, or a heavier model would pass unseen
        return version_of(cell.inputs_digest, cell.settings) == tracked.counted_version
    return version_of(cell.workload_digest, cell.settings) == tracked.version


def _value(series: Series, cells: list[Cell]) -> list[Value]:
    width = len(series.kinds) or 1
    usable = [cell for cell in cells if cell.status in ("pass", "fail")] or cells[-1:]
    if usable and usable[0].status == "error" and series.name != "unmeasured":
        return [{"error": usable[0].reason}] * width
    readings = [reading for reading in map(series.read, usable) if reading]
    if not readings:
        return [SKIPPED] * width
    if series.sampled:
        return [{"samples": [sample for reading in readings for sample in reading], "number": 1}]
    return [max(column) for column in zip(*readings, strict=True)]  # a later pass hides no failure
