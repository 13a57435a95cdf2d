"""Records of outputs that were made elsewhere, all checked before any model loads."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..measure.recorded.record import Record
from ..plan import Item
from ..suite.items import clip_problem, json_rows, prompt_item, repeated_ids, within_limit
from ..suite.prompts import LONGEST_PROMPT_CHARACTERS, check_text, item_id

MOST_PROBLEMS = 20  # a log in another format has one on every line


def from_file(path: Path) -> list[Record]:
    """Reads records from JSON Lines. Clip paths are relative to the file's folder."""
    if not path.is_file():
        raise UsageError(f"{path} does not exist; give a file of JSON Lines")
    return _records(json_rows(path), path.absolute().parent, path.name)


def from_values(values: Iterable[Any] | Mapping[str, Any]) -> list[Record]:
    """Reads records from one dict or several. Clip paths are relative to the current folder."""
    rows = enumerate([values] if isinstance(values, Mapping) else values)
    return _records(((f"records[{number}]", row) for number, row in rows), Path.cwd(), "records")


def _records(rows: Iterable[tuple[str, Any]], folder: Path, name: str) -> list[Record]:
    records, problems = [], []
    for number, (where, row) in enumerate(within_limit(rows, name)):
        try:
            records.append(_record(row, where, str(number), folder))
        except UsageError as error:
            problems.append(str(error))
        except ValueError as error:
            problems.append(f"{where}: {error}")
        if len(problems) == MOST_PROBLEMS:
            break
    problems += repeated_ids(each.item for each in records)
    if problems or not records:
        raise UsageError("\n".join(problems[:MOST_PROBLEMS]) or f"{name} holds nothing to verify")
    return records


def _record(row: Any, where: str, default_id: str, folder: Path) -> Record:
    if not isinstance(row, Mapping):
        raise ValueError(f"a record should be a dict with an input and its output, not {row!r:.40}")
    row = {**row, "prompt": _as_list(row.get("prompt"))}
    item = prompt_item(row, where, default_id) if row.get("audio") is None else _clip(row, where, default_id, folder)
    tokens, text = _as_list(row.get("tokens")), row.get("text")
    if tokens is None and text is None:
        raise ValueError("it has no output; give `tokens` or `text`")
    if tokens is not None and not (isinstance(tokens, list) and all(type(each) is int for each in tokens)):
        raise ValueError(f"`tokens` should be a list of token ids, not {tokens!r:.40}")
    if len(tokens or ()) > LONGEST_PROMPT_CHARACTERS:
        raise ValueError(f"`tokens` is longer than the limit of {LONGEST_PROMPT_CHARACTERS:,}")
    return Record(item, tokens, _text(row, "text"))


def _clip(row: Mapping[str, Any], where: str, default_id: str, folder: Path) -> Item:
    if not isinstance(audio := row["audio"], str | Path):
        raise ValueError(f"`audio` should be the path of a clip, not {audio!r:.40}")
    if row.get("messages") is not None:
        raise ValueError("it has both `audio` and `messages`; remove one")
    texts = {key: _text(row, key) for key in ("transcript", "language", "prompt")}
    item = Item(
        item_id(row, default_id), where, folder / audio, texts["transcript"], texts["language"], texts["prompt"]
    )
    assert item.audio
    if not item.audio.is_file():
        raise ValueError(f"the clip {audio} does not exist in {folder}")
    if problem := clip_problem(item):
        raise ValueError(f"the clip {problem}")
    return item


def _text(row: Mapping[str, Any], key: str) -> str | None:
    if (value := row.get(key)) is None:
        return None
    if not isinstance(value, str):
        raise ValueError(f"`{key}` should be text, not {value!r:.40}")
    check_text(value)
    return value


def _as_list(value: Any) -> Any:
    """Token ids as a list, from a tuple, an array or a tensor, perhaps a batch of one. Other values are unchanged."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return value
    values = [each.tolist() if hasattr(each, "tolist") else each for each in value]
    return _as_list(values[0]) if len(values) == 1 and isinstance(values[0], list | tuple) else values
