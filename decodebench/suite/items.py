"""A workload's items: its clips or prompts, all checked before any model loads."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..errors import UsageError
from ..families.audio import Unreadable, decoded_seconds, header_seconds
from ..families.sounds import LONGEST_CLIP_S, LONGEST_FILE_S, ROUNDED_S, too_long
from ..plan import Item
from ..support.validation import read_text
from . import manifests
from .file import Suite, Workload

MOST_ITEMS = 100_000
LONGEST_PROMPT_CHARACTERS = 100_000
AUDIO_SUFFIXES = {
    *(".wav", ".wavex", ".w64", ".rf64", ".flac", ".aiff", ".aif", ".aifc", ".au", ".caf", ".nist", ".sph", ".voc"),
    *(".ircam", ".avr", ".pvf", ".sds", ".svx", ".wve", ".htk", ".paf", ".sd2", ".xi", ".mpc2k", ".mp3", ".ogg"),
    *(".oga", ".opus", ".m4a", ".m4b", ".aac", ".wma", ".amr", ".webm", ".mp4", ".mka", ".mkv", ".mov"),
}


def read_items(suite: Suite, name: str) -> list[Item]:
    workload, problems = suite.workloads[name], list[str]()
    found = _clips if workload.inputs is not None else _prompts
    items = list(islice(found(suite, name, workload, problems), MOST_ITEMS + 1))
    if workload.prompt and workload.prompt.strip():
        items = [replace(item, prompt=item.prompt or workload.prompt.strip()) if item.audio else item for item in items]
    if len(items) > MOST_ITEMS:
        raise UsageError(f"workloads.{name} has more than the limit of {MOST_ITEMS:,} items; split it")
    problems += [f"{item.where}: {problem}" for item in items if (problem := _problem(item))]
    if problems or not items:
        raise UsageError("\n".join(problems) or f"workloads.{name}: found no clips or prompts")
    return list(_with_unique_ids(items))


def _existing(suite: Suite, written: str, key: str) -> Path:
    if not suite.path(written).exists():
        raise UsageError(f"{key}: {written} does not exist; paths are relative to the suite file")
    return suite.path(written)


def _clips(suite: Suite, name: str, workload: Workload, problems: list[str]) -> Iterator[Item]:
    path = _existing(suite, workload.inputs or "", f"workloads.{name}.inputs")
    if path.is_dir():
        yield from _folder(path)
    elif path.suffix.lower() in (*manifests.JSON_LINES, *manifests.TABLES):
        for row in manifests.read_rows(path):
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


def _part(row: manifests.Row, file: Path) -> tuple[float, float | None] | None:
    """From NeMo's `offset` and `duration`. Most manifests have a duration that only tells the file's own length."""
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


def _folder(folder: Path) -> Iterator[Item]:
    """With the transcripts of a LibriSpeech folder, if it is one."""
    lines = (line for file in folder.rglob("*.trans.txt") for line in read_text(file).splitlines())
    transcripts = {name: text for name, _, text in (line.partition(" ") for line in lines)}
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        if file.suffix.lower() in AUDIO_SUFFIXES and not any(part.startswith(".") for part in name.parts):
            yield Item(name.as_posix(), folder.name, file, transcripts.get(file.stem))


def _prompts(suite: Suite, name: str, workload: Workload, problems: list[str]) -> Iterator[Item]:
    key, written = f"workloads.{name}.prompts", workload.prompts
    if not isinstance(written, str):
        found = [(f"{key}[{number}]", prompt) for number, prompt in enumerate(written or ())]
    elif (path := _existing(suite, written, key)).suffix.lower() in manifests.JSON_LINES:
        found = []
        for row in manifests.read_rows(path):
            prompt = next((row.cells[key] for key in manifests.COLUMNS["prompt"] if key in row.cells), None)
            if isinstance(prompt, str) or (isinstance(prompt, list) and all(type(each) is int for each in prompt)):
                found.append((row.where, prompt))
            else:
                problems.append(f"{row.where}: {row.problem or 'no `prompt` that is text or a list of token ids'}")
    elif path.suffix.lower() in (".csv", ".tsv"):
        raise UsageError(f"{key}: prompts come from a text file, one a line, or from JSON Lines; convert {path.name}")
    else:
        lines = enumerate(read_text(path).split("\n"), 1)
        found = [(f"{path.name}, line {number}", line) for number, line in lines if line.strip()]
    return (Item(str(number), where, prompt=prompt) for number, (where, prompt) in enumerate(found))


def _problem(item: Item) -> str | None:
    if item.prompt == []:
        return "a prompt of token ids needs at least one"
    if len(item.prompt or "") > LONGEST_PROMPT_CHARACTERS:
        return f"longer than the limit of {LONGEST_PROMPT_CHARACTERS:,} characters"
    if item.audio is None:
        return None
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
