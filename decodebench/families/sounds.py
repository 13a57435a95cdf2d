"""Clips as samples in a scratch folder. Each file is decoded once, however many clips it has, and streamed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import UsageError
from ..plan import Item
from ..support import cache
from .audio import pieces_as_ffmpeg_gives, pieces_of

LONGEST_CLIP_S = 3600
LONGEST_FILE_S = 10 * LONGEST_CLIP_S  # for a file that clips are cut from
ROUNDED_S = 0.1  # manifests round their times
SAMPLE_BYTES = 4


@dataclass(frozen=True)
class Sound:
    path: Path
    first: int  # the clip's first sample in the file
    length: int

    def read(self, start: int = 0, end: int | None = None) -> np.ndarray:
        count = min(self.length, self.length if end is None else end) - start
        return np.fromfile(self.path, np.float32, max(count, 0), offset=(self.first + start) * SAMPLE_BYTES)


def sound_of(item: Item, rate: int, scratch: Path, as_ffmpeg: bool = False) -> Sound:
    assert item.audio
    path = scratch / f"{cache.digest(str(item.audio), rate, as_ffmpeg)}.samples"
    if not path.exists():
        _decode(item.audio, rate, path, as_ffmpeg)
    whole_s = path.stat().st_size / SAMPLE_BYTES / rate
    start_s, end_s = item.part_s or (0, None)
    if start_s >= whole_s or (end_s or 0) > whole_s + ROUNDED_S:
        raise UsageError(f"{item.audio.name} lasts {whole_s:.2f} s, so `offset` and `duration` lead past its end")
    first, end = round(start_s * rate), round(min(end_s or whole_s, whole_s) * rate)
    if problem := too_long((end - first) / rate, LONGEST_CLIP_S):
        raise UsageError(f"{item.id} {problem}")
    return Sound(path, first, end - first)


def too_long(seconds: float, limit_s: int) -> str | None:
    return f"lasts {seconds:.0f} s, over the limit of {limit_s} s; split it" if round(seconds) > limit_s else None


def _decode(audio: Path, rate: int, path: Path, as_ffmpeg: bool) -> None:
    partial = path.with_suffix(".partial")
    with audio.open("rb") as source, partial.open("wb") as out:
        for piece in (pieces_as_ffmpeg_gives if as_ffmpeg else pieces_of)(source, audio.name, rate):
            out.write(piece.tobytes())
            if out.tell() > LONGEST_FILE_S * rate * SAMPLE_BYTES:
                raise UsageError(f"{audio.name} is over the limit of {LONGEST_FILE_S} s for a file; split it")
    partial.rename(path)


def digest_of(item: Item) -> str | None:
    """A digest of the clip's file and of which part of it is used. None for a prompt."""
    whole = cache.file_digest(item.audio) if item.audio else None
    return cache.digest(whole, item.part_s) if item.part_s else whole
