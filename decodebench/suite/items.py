"""A workload's items: its clips or prompts, all checked before any model loads."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import soundfile

from ..errors import UsageError
from ..plan import Item
from ..support.validation import read_text
from . import manifests
from .file import Suite, Workload

MOST_ITEMS = 100_000
LONGEST_CLIP_S = 3600
LONGEST_PROMPT_CHARACTERS = 100_000
AUDIO_SUFFIXES = {f".{name.lower()}" for name in soundfile.available_formats()} - {".raw", ".mat4", ".mat5"}
AUDIO_SUFFIXES |= {".aif", ".oga", ".opus", ".sph", ".m4a", ".aac", ".wma", ".webm"}  # unreadable ones are reported


def read_items(suite: Suite, name: str) -> list[Item]:
    workload, problems = suite.workloads[name], list[str]()
    found = _clips if workload.inputs is not None else _prompts
    items = list(islice(found(suite, name, workload, problems), MOST_ITEMS + 1))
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
            if str(row.cells.get("offset") or "").strip("0., "):  # NeMo's way to name a part of a file
                problems.append(f"{row.where}: clips are decoded whole, so `offset` cannot be honoured; cut the file")
                continue
            audio = audio.strip().replace("\\", "/")
            places = (path.parent / audio, path.parent / "clips" / audio)  # the second is Common Voice's
            file = next((place for place in places if place.exists()), places[0])
            yield Item(audio, row.where, file, None if text is None else str(text), language and str(language).strip())
    else:
        yield Item(path.name, f"workloads.{name}.inputs", path)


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
    if item.audio is None:
        if item.prompt == []:
            return "a prompt of token ids needs at least one"
        too_long = len(item.prompt or "") > LONGEST_PROMPT_CHARACTERS
        return f"longer than the limit of {LONGEST_PROMPT_CHARACTERS:,} characters" if too_long else None
    if not item.audio.is_file():
        return f"{item.id} does not exist; paths are relative to the manifest"
    try:
        seconds = soundfile.info(item.audio).duration
    except (soundfile.SoundFileError, TypeError):
        return f"{item.id} is not audio that soundfile reads; convert it to WAV, FLAC, OGG or MP3"
    if seconds > LONGEST_CLIP_S:
        return f"{item.id} lasts {seconds:.0f} s, over the limit of {LONGEST_CLIP_S} s; split it"
    return None if seconds else f"{item.id} holds no samples"


def _with_unique_ids(items: Iterable[Item]) -> Iterator[Item]:
    seen = Counter[str]()
    for item in items:
        seen[item.id] += 1
        yield item if seen[item.id] == 1 else replace(item, id=f"{item.id} ({seen[item.id]})")
