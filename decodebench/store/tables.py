"""Stored runs as tidy tables: one observation a row, one variable a column. docs/api.md lists the columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from ..errors import UsageError
from ..schema import Cell, Run
from ..support.validation import suggest
from .files import Store
from .names import runs_named

TableRow = dict[str, Any]

KEYS = ["run", "label", "created", "revision", "commit", "tags", "pins", "machine", "workload", "target"]
CELL_FIELDS = ["status", "reason", "backend", "precision", "token_accuracy", "agreement", "logit_error", "wer", "cer"]
LATENCY_FIELDS = ["median_s", "emulated", "tokens", "forward_calls"]
ITEM_FIELDS = ["language", "prompt", "transcript", "text", "reference_text", "token_accuracy", "agreement"]
FINDING_FIELDS = ["kind", "item", "window", "step", "stage", "beam", "op", "message"]
# Columns keep their places, so later ones follow the first release's.
LATER_CELL_COLUMNS = [
    *("normaliser", "wer_low", "wer_high", "cer_low", "cer_high", "top1", "top1_low", "top1_high"),
    *("mean_regret", "mean_regret_low", "mean_regret_high", "worst_regret", "kl_divergence"),
    *("draws", "visible_temperature_error", "unobserved"),
]
PHASES = ["total", "encoder", "prefill", "first_token", "per_token"]


def _fields(record: object, names: list[str]) -> TableRow:
    return {name: getattr(record, name, None) for name in names}


def _ends(name: str, interval: tuple[float, float] | None) -> TableRow:
    return {f"{name}_low": interval[0], f"{name}_high": interval[1]} if interval else {}


def _closeness(cell: Cell) -> TableRow:
    row: TableRow = {"kl_divergence": cell.kl_divergence}
    if regret := cell.regret:
        row |= {"top1": regret.top1, "mean_regret": regret.mean, "worst_regret": regret.worst}
        row |= _ends("top1", regret.top1_interval) | _ends("mean_regret", regret.mean_interval)
    if draws := cell.draws:
        row |= {"draws": draws.tokens, "visible_temperature_error": draws.visible_temperature_error}
    return row


def _cells(cell: Cell) -> Iterator[TableRow]:
    yield {
        **_fields(cell, CELL_FIELDS),
        **_fields(cell.latency, LATENCY_FIELDS),
        "model": cell.model and cell.model.name,
        "failures": sum(finding.fails for finding in cell.findings),
        "normaliser": cell.normaliser,
        **_ends("wer", cell.wer_interval),
        **_ends("cer", cell.cer_interval),
        **_closeness(cell),
        "unobserved": " ".join(cell.unobserved),
    }


def _items(cell: Cell) -> Iterator[TableRow]:
    for item in cell.items:
        errors = {f"text_{name}": value for name, value in (item.text_errors or ())}
        yield {"item": item.id, **_fields(item, ITEM_FIELDS), "tokens": " ".join(map(str, item.tokens)), **errors}


def _findings(cell: Cell) -> Iterator[TableRow]:
    return (_fields(finding, FINDING_FIELDS) for finding in cell.findings)


def _samples(cell: Cell) -> Iterator[TableRow]:
    if cell.latency is None:
        return
    emulated = cell.latency.emulated
    for process, samples in enumerate(cell.latency.processes):
        phases = {"load": [samples.load_s]} | {phase: getattr(samples, f"{phase}_s") for phase in PHASES}
        for phase, series in phases.items():
            for at, seconds in enumerate(series):
                yield {"process": process, "phase": phase, "sample": at, "seconds": seconds, "emulated": emulated}


def _versions(cell: Cell) -> Iterator[TableRow]:
    return ({"package": package, "version": version} for package, version in cell.versions.items())


TABLES: dict[str, tuple[Callable[[Cell], Iterator[TableRow]], list[str]]] = {
    "cells": (_cells, ["model", *CELL_FIELDS, "failures", *LATENCY_FIELDS, *LATER_CELL_COLUMNS]),
    "items": (_items, ["item", *ITEM_FIELDS, "tokens", "text_unit", "text_errors", "text_length", "text_normaliser"]),
    "findings": (_findings, FINDING_FIELDS),
    "samples": (_samples, ["process", "phase", "sample", "seconds", "emulated"]),
    "versions": (_versions, ["package", "version"]),
}
# A gap would otherwise turn a column of counts into floats.
COUNTS = {
    "cells": ["tokens", "forward_calls", "draws"],
    "items": ["text_errors", "text_length"],
    "findings": ["step", "beam"],
}


def stored_runs(store: Store, names: Sequence[str]) -> tuple[list[Run], list[str]]:
    """The named runs or else all, oldest first, and a message for each file that cannot be read."""
    runs, problems = store.runs()
    if not runs and not problems:
        raise UsageError(f"the store {store.folder} holds no run; make one with `decodebench run`")
    wanted = {run.id for name in names for run in runs_named(runs, name).runs}
    return [run for run in runs if run.id in wanted or not names], problems


def frame_of(runs: Iterable[Run], table: str = "cells") -> pd.DataFrame:
    if table not in TABLES:
        raise UsageError(f"there is no table {table!r}; {suggest(table, TABLES)}")
    rows_of, columns = TABLES[table]
    rows = [{**_keys(run, cell), **row} for run in runs for cell in run.cells for row in rows_of(cell)]
    return pd.DataFrame(rows, columns=KEYS + columns).astype(dict.fromkeys(COUNTS.get(table, ()), "Int64"))


def _keys(run: Run, cell: Cell) -> TableRow:
    revision = run.revision
    values = [run.id, run.label, run.created, revision.id, revision.commit, " ".join(revision.tags)]
    values += [" ".join(revision.pins), run.machine.id, cell.workload, cell.target]
    return dict(zip(KEYS, values, strict=True))
