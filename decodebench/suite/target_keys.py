"""A suite's [targets], each checked by the keys that its backend declares."""

from typing import Any

from pydantic import ValidationError

from ..errors import UsageError
from ..support.validation import explain
from ..targets.base import BACKENDS, Keys


def built_in_targets() -> dict[str, Keys]:
    return {name: backend.keys_type(backend=name) for name, backend in BACKENDS.items() if backend.built_in}


def default_targets() -> dict[str, Keys]:
    return {name: keys for name, keys in built_in_targets().items() if BACKENDS[name].by_default}


def read_targets(tables: dict[str, Any], suite: str) -> dict[str, Keys]:
    targets, problems = {}, []
    for name, table in tables.items():
        if problem := _wrong_backend(table, f"targets.{name}"):
            problems.append(problem)
            continue
        keys_type = BACKENDS[table["backend"]].keys_type
        try:
            targets[name] = keys_type.model_validate(table)
        except ValidationError as error:
            problems += explain(keys_type, error, f"targets.{name}")
    if problems:
        raise UsageError("\n".join(f"{suite}: {problem}" for problem in problems))
    return targets


def _wrong_backend(table: Any, where: str) -> str | None:
    if not isinstance(table, dict):
        return f'{where}: should be a table, such as {{ backend = "torch-cpu" }}'
    if "backend" not in table:
        return f"{where}.backend: this key is required; add it"
    if table["backend"] not in list(BACKENDS):
        return f"{where}.backend: should be {' or '.join(map(repr, BACKENDS))}, not {table['backend']!r:.80}"
    for key in sorted(table):
        takers = [name for name, backend in BACKENDS.items() if key in backend.keys_type.model_fields]
        if takers and table["backend"] not in takers:
            return f"{where}: `{key}` is for {', '.join(takers)}; remove it or change `backend`"
    return None
