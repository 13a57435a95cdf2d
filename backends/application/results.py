"""What an application gives, as an Output: text, ids, segments, or a dict of those."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from numbers import Integral, Real
from typing import Any

from ..errors import Fault
from ..request import Output

KEYS = ("text", "tokens", "segments")
LONGEST = 2_000_000  # characters, ids or segments; an hour of speech has 60,000 characters
MOST_BROKEN = 0.25  # the share of characters that may be invalid, since decoding may stop inside a character
_TIME = r"(?:(\d+):)?(\d+):(\d+[.,]\d+)"
# A line as the programs of whisper.cpp and openai-whisper print it.
_TIMED_LINE = re.compile(rf"\[{_TIME} --> {_TIME}\](.*)")


class NotText(Fault):
    """The application's result is not usable as text, ids or segments. The message says what it was."""


def from_stdout(printed: bytes, of_speech: bool) -> Output:
    text = _decoded(printed).replace("\r\n", "\n") if of_speech else _decoded(printed)
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        # No transcript is JSON, but a language model's reply may be.
        if isinstance(value, (dict, list)) if of_speech else isinstance(value, dict) and value.keys() & KEYS:
            return from_value(value, of_speech)
    lines = [_TIMED_LINE.fullmatch(line.strip()) for line in text.splitlines() if line.strip()]
    if of_speech and lines and all(lines):
        return from_value([_timed(line.groups()) for line in lines if line], of_speech)
    return from_value(text.removesuffix("\n"), of_speech)


def from_value(value: Any, of_speech: bool) -> Output:
    """Converts a result, or raises NotText. A generator is consumed here, so its exceptions propagate."""
    if isinstance(value, (str, bytes)):
        return Output([], text=_text(value))
    if isinstance(value, Mapping) or any(hasattr(value, key) for key in KEYS):
        return _from_fields(value, of_speech)
    if isinstance(value, tuple) and len(value) == 2 and _is_a_series(value[0]):
        value = value[0]  # faster-whisper's segments, beside its facts about the clip
    if not _is_a_series(value):
        raise NotText(f"it gave {_shown(value)}, and not text, ids, segments or a dict of those")
    parts = _listed(value)
    if len(parts) == 1 and _is_a_series(parts[0]):  # a batch of one
        parts = _listed(parts[0])
    if not (parts or of_speech):
        return Output([[]])
    if all(isinstance(each, str) for each in parts):
        return Output([], text=_joined(parts) if of_speech else _text("".join(parts)))
    key = "segments" if _field(parts[0], "text") is not None else "tokens"
    return _from_fields({key: parts}, of_speech)


def _from_fields(value: Any, of_speech: bool) -> Output:
    text, tokens, segments = (_field(value, key) for key in KEYS)
    if text is None and tokens is None and segments is None:
        raise NotText(f"it gave {_shown(value)}, which has no `text`, `tokens` or `segments`")
    timed = None
    if segments is not None:
        if not _is_a_series(segments):
            raise NotText(f"its `segments` are {_shown(segments)}, and not a list")
        parts = [{"text": _text(_field(each, "text")), **_times(each)} for each in _listed(segments)]
        timed = parts if of_speech and all("end" in each for each in parts) else None
        texts = [each["text"] for each in parts]
        text = (_joined(texts) if of_speech else "".join(texts)) if text is None else text
    return Output([] if tokens is None else [_ids(tokens)], text="" if text is None else _text(text), segments=timed)


def _ids(tokens: Any) -> list[int]:
    ids: list[Any] = _listed(tokens) if _is_a_series(tokens) else [None]
    if len(ids) == 1 and _is_a_series(ids[0]):
        ids = _listed(ids[0])
    if not all(isinstance(each, Integral) and not isinstance(each, bool) and abs(int(each)) < 2**63 for each in ids):
        raise NotText(f"it gave {_shown(tokens)}, and not text or a list of token ids")
    return [int(each) for each in ids]


def _times(segment: Any) -> dict[str, Any]:
    times = {key: _field(segment, key) for key in ("start", "end")}
    if any(time is None for time in times.values()):
        return {}
    for key, time in times.items():
        if not (isinstance(time, Real) and math.isfinite(time)):
            raise NotText(f"a segment's `{key}` is {_shown(time)}, and not a number of seconds")
    return {key: float(time) for key, time in times.items()}


def _timed(groups: tuple[str, ...]) -> dict[str, Any]:
    def seconds(hours: str | None, minutes: str, rest: str) -> float:
        return 3600 * int(hours or 0) + 60 * int(minutes) + float(rest.replace(",", "."))

    return {"start": seconds(*groups[:3]), "end": seconds(*groups[3:6]), "text": f" {groups[6].strip()}"}


def _text(value: Any) -> str:
    text = _decoded(value) if isinstance(value, bytes) else value
    if not isinstance(text, str):
        raise NotText(f"it gave {_shown(value)} in place of text")
    if len(text) > LONGEST:
        raise NotText(f"it gave over {LONGEST:,} characters")
    return re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)


def _decoded(data: bytes) -> str:
    escaped = data.decode("utf-8-sig", "surrogateescape")
    if len(re.findall("[\0\udc80-\udcff]", escaped)) > MOST_BROKEN * len(escaped):
        raise NotText(f"it gave bytes that are not UTF-8 text: {data[:40]!r}")
    return data.decode("utf-8-sig", "replace")


def _joined(texts: list[str]) -> str:
    """Joins segments' texts, adding the leading space that some programs strip."""
    return _text("".join(text if at == 0 or text[:1].isspace() else f" {text}" for at, text in enumerate(texts)))


def _field(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)


def _is_a_series(value: Any) -> bool:
    """Whether the value is a sequence of parts. A segment that is a named tuple does not count."""
    if isinstance(value, (str, bytes, Mapping, set)) or hasattr(value, "text") or getattr(value, "ndim", 1) == 0:
        return False
    return isinstance(value, Iterable)


def _listed(series: Any) -> list[Any]:
    parts = list(islice(series.tolist() if hasattr(series, "tolist") else series, LONGEST + 1))
    if len(parts) > LONGEST:
        raise NotText(f"it gave over {LONGEST:,} ids or segments")
    return [each.tolist() if hasattr(each, "tolist") else each for each in parts]


def _shown(value: Any) -> str:
    return ascii(value)[:80]
