"""Stored runs as tidy tables: one observation a row, one variable a column. docs/api.md lists the columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import UsageError
from ..schema import Cell, Run, Samples
from ..support.validation import suggest
from .cell_rows import costs_of
from .files import Store
from .index import listing_of
from .names import runs_named

if TYPE_CHECKING:
    import pandas as pd

TableRow = dict[str, Any]

KEYS = ["run", "label", "created", "revision", "commit", "tags", "pins", "machine", "workload", "target"]
CELL_COLUMNS = [
    *("model", "backend", "precision", "judged_at"),
    *("status", "reason", "failures", "unobserved"),
    *("token_accuracy", "agreement", "logit_error", "kl_divergence"),
    *("top1", "top1_low", "top1_high", "mean_regret", "mean_regret_low", "mean_regret_high", "worst_regret"),
    *("draws", "visible_temperature_error"),
    *("wer", "wer_low", "wer_high", "cer", "cer_low", "cer_high", "normaliser"),
    *("median_s", "first_token_s", "tokens_per_s", "real_time_factor", "emulated", "busy", "reused"),
    *("tokens", "forward_calls", "model_mb", "instructions", "instructions_per_token", "core", "system"),
]
ITEM_COLUMNS = [
    *("item", "language", "prompt", "transcript", "tokens", "text", "reference_text", "token_accuracy", "agreement"),
    *("text_errors", "text_length", "text_unit", "text_normaliser"),
]
FINDING_COLUMNS = ["kind", "item", "window", "at_s", "step", "stage", "beam", "op", "message"]
PHASES = ["total", "encoder", "prefill", "first_token", "per_token"]
SAMPLE_CONDITIONS = ["cpu_s", "other_load", "busy"]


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
        **_fields(cell, ["backend", "precision", "judged_at", "status", "reason"]),
        **_fields(cell, ["token_accuracy", "agreement", "logit_error", "wer", "cer", "normaliser"]),
        **_fields(cell.latency, ["median_s", "emulated", "tokens", "forward_calls"]),
        "model": cell.model and cell.model.name,
        "failures": sum(finding.fails for finding in cell.findings),
        **_ends("wer", cell.wer_interval),
        **_ends("cer", cell.cer_interval),
        **_closeness(cell),
        "unobserved": " ".join(cell.unobserved),
        **costs_of(cell),
    }


def _items(cell: Cell) -> Iterator[TableRow]:
    for item in cell.items:
        errors = {f"text_{name}": value for name, value in (item.text_errors or ())}
        spelled = {"item": item.id, "prompt": item.prompt_text, "tokens": " ".join(map(str, item.tokens))}
        own = _fields(item, ["language", "transcript", "text", "reference_text", "token_accuracy", "agreement"])
        yield spelled | own | errors


def _findings(cell: Cell) -> Iterator[TableRow]:
    return (_fields(finding, FINDING_COLUMNS) for finding in cell.findings)


def _samples(cell: Cell) -> Iterator[TableRow]:
    if cell.latency is None:
        return
    of_cell = {"emulated": cell.latency.emulated, "reused": cell.reused_from is not None}
    for process, samples in enumerate(cell.latency.processes):
        phases = {"load": [samples.load_s]} | {phase: getattr(samples, f"{phase}_s") for phase in PHASES}
        for phase, series in phases.items():
            for at, seconds in enumerate(series):
                conditions = _conditions(samples, at) if phase == "total" else {}
                yield {"process": process, "phase": phase, "sample": at, "seconds": seconds, **of_cell, **conditions}


def _conditions(samples: Samples, at: int) -> TableRow:
    """The CPU time, other load and busy mark of sample `at`, as far as they were recorded."""
    return {name: series[at] for name, series in _fields(samples, SAMPLE_CONDITIONS).items() if at < len(series)}


def _versions(cell: Cell) -> Iterator[TableRow]:
    return ({"package": package, "version": version} for package, version in cell.versions.items())


TABLES: dict[str, tuple[Callable[[Cell], Iterator[TableRow]], list[str]]] = {
    "cells": (_cells, CELL_COLUMNS),
    "items": (_items, ITEM_COLUMNS),
    "findings": (_findings, FINDING_COLUMNS),
    "samples": (_samples, ["process", "phase", "sample", "seconds", *SAMPLE_CONDITIONS, "emulated", "reused"]),
    "versions": (_versions, ["package", "version"]),
}
# A gap would otherwise turn a column of counts into floats.
COUNTS = {
    "cells": ["tokens", "forward_calls", "draws", "instructions", "instructions_per_token"],
    "items": ["text_errors", "text_length"],
    "findings": ["step", "beam"],
}


def stored_runs(store: Store, names: Sequence[str]) -> tuple[Iterator[Run], list[str]]:
    """The named runs or else all, oldest first and read one by one, and a message for each file that cannot be read."""
    listing = listing_of(store)
    if not listing.heads and not listing.problems:
        raise UsageError(f"the store {store.folder} holds no run; make one with `decodebench run`")
    wanted = {head.id for name in names for head in runs_named(listing.heads, name).runs}
    return (listing.read(head) for head in listing.heads if head.id in wanted or not names), listing.problems


def columns_of(table: str) -> list[str]:
    if table not in TABLES:
        raise UsageError(f"there is no table {table!r}; {suggest(table, TABLES)}")
    return KEYS + TABLES[table][1]


def rows_of(run: Run, table: str) -> Iterator[TableRow]:
    """The run's rows of the named table. A row may lack some columns."""
    of_cell, _ = TABLES[table]
    for cell in run.cells:
        keys = _keys(run, cell)
        yield from (keys | row for row in of_cell(cell))


def frame_of(runs: Iterable[Run], table: str = "cells") -> "pd.DataFrame":
    import pandas as pd  # slow to import, and `export` does not need it

    columns = columns_of(table)
    rows = [row for run in runs for row in rows_of(run, table)]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(COUNTS.get(table, ()), "Int64"))


def _keys(run: Run, cell: Cell) -> TableRow:
    revision = run.revision
    values = [run.id, run.label, run.created, revision.id, revision.commit, " ".join(revision.tags)]
    values += [" ".join(revision.pins), run.machine_of(cell).id, cell.workload, cell.target]
    return dict(zip(KEYS, values, strict=True))
