"""A workload's items: its clips or prompts, all checked before any model loads."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..errors import UsageError
from ..families.audio import Unreadable, decoded_seconds, header_seconds
from ..families.sounds import LONGEST_CLIP_S, LONGEST_FILE_S, ROUNDED_S, too_long
from ..plan import Item
from ..support.validation import read_lines, suggest
from . import manifests
from .file import Suite, Workload
from .item_limit import within_limit
from .manifests import Row, json_rows
from .prompts import LONGEST_PROMPT_CHARACTERS, prompt_item, repeated_ids

__all__ = ["Item", "clip_problem", "json_rows", "prompt_item", "read_items", "repeated_ids", "within_limit"]

INLINE_KEYS = ("id", "prompt", "messages")
AUDIO_SUFFIXES = {
    *(".wav", ".wavex", ".w64", ".rf64", ".flac", ".aiff", ".aif", ".aifc", ".au", ".caf", ".nist", ".sph", ".voc"),
    *(".ircam", ".avr", ".pvf", ".sds", ".svx", ".wve", ".htk", ".paf", ".sd2", ".xi", ".mpc2k", ".mp3", ".ogg"),
    *(".oga", ".opus", ".m4a", ".m4b", ".aac", ".wma", ".amr", ".webm", ".mp4", ".mka", ".mkv", ".mov"),
}


def read_items(suite: Suite, name: str) -> list[Item]:
    """The workload's items. Raises a UsageError with a line for each that is bad."""
    workload, problems = suite.workloads[name], list[str]()
    if workload.inputs is None:
        items = _prompts(suite, name, workload, problems)
    else:
        shared_prompt = (workload.prompt or "").strip() or None
        clips = [replace(clip, prompt=clip.prompt or shared_prompt) for clip in _clips(suite, name, workload, problems)]
        problems += [f"{clip.where}: {problem}" for clip in clips if (problem := clip_problem(clip))]
        items = list(_with_unique_ids(clips))
    if problems or not items:
        raise UsageError("\n".join(problems) or f"workloads.{name}: found no clips or prompts")
    return items


def _existing(suite: Suite, written: str, key: str) -> Path:
    if not suite.path(written).exists():
        raise UsageError(f"{key}: {written} does not exist; paths are relative to the suite file")
    return suite.path(written)


def _clips(suite: Suite, name: str, workload: Workload, problems: list[str]) -> Iterator[Item]:
    path = _existing(suite, workload.inputs or "", f"workloads.{name}.inputs")
    if path.is_dir():
        yield from _folder(path, f"workloads.{name}.inputs")
    elif path.suffix.lower() in (*manifests.JSON_LINES, *manifests.TABLES):
        for row in within_limit(manifests.read_rows(path), f"workloads.{name}.inputs"):
            audio, text, language = map(row.get, ("audio", "text", "language"))
            if row.problem or not isinstance(audio, str):
                problems.append(f"{row.where}: {row.problem or 'no audio file is named'}")
                continue
            audio = audio.strip().replace("\\", "/")
            places = (path.parent / audio, path.parent / "clips" / audio)  # the second is Common Voice's
            file = next((place for place in places if place.exists()), places[0])
            try:
                part = _part(row, file)
            except ValueError as error:
                problems.append(f"{row.where}: {error}")
                continue
            yield Item(
                f"{audio}@{part[0]:.10g}" if part else audio,
                row.where,
                file,
                None if text is None else str(text),
                language and str(language).strip(),
                str(row.cells.get("prompt") or "").strip() or None,
                part,
            )
    else:
        yield Item(path.name, f"workloads.{name}.inputs", path)


def _part(row: Row, file: Path) -> tuple[float, float | None] | None:
    """Start and end seconds from NeMo's `offset` and `duration`, or None if they span the file, as most do."""
    offset, duration = (row.cells.get(name) for name in ("offset", "duration"))
    if offset in (None, ""):
        with suppress(ValueError):
            return _first_part(file, _seconds("duration", duration), slack_s=1.0)
        return None
    start, length = _seconds("offset", offset), None if duration in (None, "") else _seconds("duration", duration)
    if length == 0:
        raise ValueError("`duration` is 0; leave it empty to decode to the end of the file")
    if start:
        return start, length and round(start + length, 6)
    return (length and _first_part(file, length, ROUNDED_S)) or None


def _first_part(file: Path, length: float, slack_s: float) -> tuple[float, float] | None:
    with suppress(UsageError, OSError):  # it is reported with the file's other problems
        whole = header_seconds(file) or decoded_seconds(file)
        return (0.0, length) if 0 < length < whole - slack_s else None
    return None


def _seconds(name: str, written: object) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(str(written).replace(",", "."))) < math.inf:
            return value
    raise ValueError(f"`{name}` should be a number of seconds, not {written!r:.40}")


def _folder(folder: Path, whose: str) -> Iterator[Item]:
    """An item for each audio file under the folder, with its transcript if the folder is in LibriSpeech's layout."""
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.suffix.lower() in AUDIO_SUFFIXES)
    names = within_limit((name for name in found if not any(part.startswith(".") for part in name.parts)), whose)
    stems = {name.stem for name in names}
    lines = (line.removesuffix("\n") for file in folder.rglob("*.trans.txt") for line in read_lines(file))
    transcripts = {stem: text for stem, _, text in (line.partition(" ") for line in lines) if stem in stems}
    for name in sorted(names):
        yield Item(name.as_posix(), folder.name, folder / name, transcripts.get(name.stem))


def _prompts(suite: Suite, name: str, workload: Workload, problems: list[str]) -> list[Item]:
    items = []
    for number, row in enumerate(_prompt_rows(suite, name, workload)):
        try:
            if row.problem:
                raise UsageError(f"{row.where}: {row.problem}")
            items.append(prompt_item(row.cells, row.where, str(number)))
        except UsageError as error:
            problems.append(str(error))
    problems += repeated_ids(items)
    return items


def _prompt_rows(suite: Suite, name: str, workload: Workload) -> list[Row]:
    key, written = f"workloads.{name}.prompts", workload.prompts
    if not isinstance(written, str):
        rows = (_inline_row(f"{key}[{number}]", each) for number, each in enumerate(written or ()))
    elif (path := _existing(suite, written, key)).suffix.lower() in manifests.JSON_LINES:
        rows = (_with_prompt_column(row) for row in manifests.read_rows(path))
    elif path.suffix.lower() in (".csv", ".tsv"):
        raise UsageError(f"{key}: prompts come from a text file, one a line, or from JSON Lines; convert {path.name}")
    else:
        rows = (Row(where, {"prompt": line}) for where, line in manifests.filled_lines(path))
    return within_limit(rows, key)


def _inline_row(where: str, written: object) -> Row:
    cells = written if isinstance(written, dict) else {"prompt": written}
    unknown = next((key for key in cells if key not in INLINE_KEYS), None)
    return Row(where, cells, unknown and f"unknown key {unknown!r}; {suggest(unknown, INLINE_KEYS)}")


def _with_prompt_column(row: Row) -> Row:
    """Fills `prompt` from a column such as `text`, except beside `messages`, where that may be the reply."""
    if row.cells.get("messages") is not None:
        return row
    prompt = next((row.cells[name] for name in manifests.COLUMNS["prompt"] if name in row.cells), None)
    return Row(row.where, row.cells | {"prompt": prompt}, row.problem)


def clip_problem(item: Item) -> str | None:
    """Why a clip cannot be decoded, as far as its header tells."""
    assert item.audio
    if len(item.prompt or "") > LONGEST_PROMPT_CHARACTERS:
        return f"longer than the limit of {LONGEST_PROMPT_CHARACTERS:,} characters"
    if not item.audio.is_file():
        return f"{item.id} does not exist; paths are relative to the manifest"
    try:
        seconds = header_seconds(item.audio) or 0.0
    except (Unreadable, OSError) as error:
        return f"{item.id} is not audio that FFmpeg reads ({error})"
    start, end = item.part_s or (0.0, None)
    problem = too_long((end or seconds) - start, LONGEST_CLIP_S) or too_long(seconds, LONGEST_FILE_S)
    return problem and f"{item.id} {problem}"


def _with_unique_ids(items: Iterable[Item]) -> Iterator[Item]:
    seen = Counter[str]()
    for item in items:
        seen[item.id] += 1
        yield item if seen[item.id] == 1 else replace(item, id=f"{item.id} ({seen[item.id]})")
