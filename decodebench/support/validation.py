"""Reading users' files, with errors that name the key and the fix."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import UsageError

LARGEST_TEXT_BYTES = 64 * 2**20
LONGEST_LINE_CHARACTERS = 10_000_000  # parsed as JSON, a line can take 20 times its size

T = TypeVar("T", bound=BaseModel)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


def read_text(path: Path) -> str:
    try:
        _check_size(path, path.stat().st_size)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{path.name} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def read_lines(path: Path) -> Iterator[str]:
    """A UTF-8 file's lines, one at a time. Whichever line breaks the file has, they come as a newline."""
    try:
        _check_size(path, path.stat().st_size)
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            number = size = 0
            while line := file.readline(LONGEST_LINE_CHARACTERS + 1):
                number += 1
                size += len(line.encode())
                _check_size(path, size)  # a pipe reports no size in advance
                if len(line) > LONGEST_LINE_CHARACTERS:
                    raise UsageError(
                        f"{path.name}, line {number}: longer than the limit of {LONGEST_LINE_CHARACTERS:,} characters; "
                        "write one item on each line"
                    )
                yield line
    except UnicodeEncodeError:
        raise UsageError(f"{path.name} is not UTF-8 text (line {number}); save it as UTF-8") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None


def _check_size(path: Path, size: int) -> None:
    if size > LARGEST_TEXT_BYTES:
        raise UsageError(f"{path.name} is larger than the limit of {LARGEST_TEXT_BYTES // 2**20} MiB; split it")


def suggest(wrong: str, known: Iterable[str]) -> str:
    known = list(known)
    close = get_close_matches(wrong.lower(), known, 1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"


def validated(model: type[T], table: Any, where: str) -> T:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        raise UsageError("\n".join(f"{where}: {problem}" for problem in explain(model, error))) from None


def explain(model: type[BaseModel], error: ValidationError, prefix: str = "") -> list[str]:
    problems: dict[str, str] = {}
    for each in error.errors():
        # Pydantic reports each branch of a union, under a name such as `list[int]`.
        path = [str(part) for part in each["loc"]]
        branch = next((at for at, part in enumerate(path) if "[" in part or part in ("str", "int", "bool")), None)
        key = ".".join(filter(None, [prefix, *path[:branch]]))
        if each["type"] == "extra_forbidden":
            message = f"unknown key; {suggest(path[-1], _keys_at(model, path[:-1]))}"
        elif each["type"] == "missing":
            message = "this key is required; add it"
        elif each["type"] == "value_error":
            message = str(each["ctx"]["error"])
        else:
            message = f"{each['msg'].replace('Input should', 'should')}, not {each['input']!r:.80}"
        problems.setdefault(key, message)
    return [f"{key}: {message}" if key else message for key, message in problems.items()]


def _keys_at(model: type[BaseModel], path: list[str]) -> list[str]:
    for part in path:
        if part in model.model_fields:
            annotation = model.model_fields[part].annotation
            tables = [each for each in (annotation, *get_args(annotation)) if isinstance(each, type)]
            model = next((each for each in tables if issubclass(each, BaseModel)), model)
    return [field.alias or name for name, field in model.model_fields.items()]
