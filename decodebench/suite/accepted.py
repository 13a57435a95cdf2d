"""The file that `accept` writes beside a suite: the reference's pins, and its tokens for every item."""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt

from ..environments import requirements
from ..errors import UsageError
from ..measure.workloads import Prepared, Segment
from ..support import cache
from ..support.validation import Table, read_text, validated
from .file import Suite


class Decode(Table):
    workload: str
    item: str
    key: str  # of the weights, the input and the options; the names above are for the reader
    text: str
    prefix: list[NonNegativeInt] | None = None
    sequences: list[list[NonNegativeInt]] = Field(min_length=1)


class Accepted(Table):
    format: Literal[1] = 1
    pins: list[str]
    decodes: list[Decode]


def path_of(suite: Suite) -> Path:
    return suite.file.with_suffix(".accepted.json")


def key_of(workload: Prepared, segment: Segment) -> str:
    """The same whatever other items the workload holds, or a run chooses."""
    audio = segment.item.audio and cache.file_digest(segment.item.audio)
    options = sorted(workload.spec.generate.items()), workload.spec.attention_mask
    return cache.digest(workload.checkpoint.digest, audio, segment.window, segment.prompt, options)


def read(suite: Suite) -> Accepted | None:
    path = path_of(suite)
    if not path.exists():
        return None
    try:
        table = json.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path.name} is not valid JSON ({error}); restore it, or run `decodebench accept`") from None
    accepted = validated(Accepted, table, path.name)
    requirements.parse(accepted.pins, f"{path.name}: pins")
    return accepted


def write(suite: Suite, accepted: Accepted) -> Path:
    """One line a pin and a decode, so that a change can be reviewed."""

    def lines(values: list[object]) -> str:
        return "[" + ",".join(f"\n    {json.dumps(value, ensure_ascii=False)}" for value in values) + "\n  ]"

    decodes = lines([each.model_dump(exclude_none=True) for each in accepted.decodes])
    text = f'{{\n  "format": {accepted.format},\n  "pins": {lines([*accepted.pins])},\n  "decodes": {decodes}\n}}\n'
    try:
        cache.write_atomically(path_of(suite), text.encode())
    except OSError as error:
        raise UsageError(f"cannot write {path_of(suite).name}: {error.strerror}") from None
    return path_of(suite)
