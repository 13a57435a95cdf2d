"""Reading and writing a suite's accepted file."""

import json
from pathlib import Path

from ..environments import requirements
from ..errors import UsageError
from ..schema.accepted import Accepted
from ..support import cache
from ..support.validation import read_text, validated
from .file import Suite


def path_of(suite: Suite) -> Path:
    return suite.file.with_suffix(".accepted.json")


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
    """Writes the accepted file with one line per pin and per decode, so that a change can be reviewed."""

    def lines(values: list[object]) -> str:
        return "[" + ",".join(f"\n    {json.dumps(value, ensure_ascii=False)}" for value in values) + "\n  ]"

    parts = [f'"format": {accepted.format}', f'"pins": {lines([*accepted.pins])}']
    parts.append(f'"decodes": {lines([each.model_dump(exclude_none=True) for each in accepted.decodes])}')
    if accepted.outputs:
        parts.append(f'"outputs": {lines([each.model_dump(exclude_none=True) for each in accepted.outputs])}')
    text = "{\n  " + ",\n  ".join(parts) + "\n}\n"
    try:
        cache.write_atomically(path_of(suite), text.encode())
    except OSError as error:
        raise UsageError(f"cannot write {path_of(suite).name}: {error.strerror}") from None
    return path_of(suite)
