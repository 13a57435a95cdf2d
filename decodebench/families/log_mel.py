"""The checkpoint's own features of a clip, as files of [mel bins, frames]."""

import threading
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap

from .sounds import Sound

MARGIN = 2  # frames; one frame's audio overlaps fewer neighbours than this
FLOOR = 2.0  # below the loudest value: 8 powers of ten, scaled by a quarter
_PARSING = threading.Lock()  # NumPy reads a header with `ast`, which in Python 3.11 fails now and then in two threads


def save_window(extractor: Any, audio: np.ndarray, path: Path) -> None:
    """Saves the features of one window of audio, padded with silence."""
    np.save(path, _features(extractor, audio))


def save_whole(extractor: Any, sound: Sound, path: Path, with_silence: bool = False) -> None:
    """Saves a whole clip's features in blocks, since an hour takes gigabytes. `with_silence` appends a window."""
    hop, step = extractor.hop_length, extractor.nb_max_frames
    frames, loudest = sound.length // hop + (step + MARGIN) * with_silence, -np.inf
    if frames <= step:
        save_window(extractor, sound.read(0, extractor.n_samples), path)
        return
    open_memmap(path, "w+", np.float32, (extractor.feature_size, frames), fortran_order=True)
    for start in range(0, frames, step):
        before, end = min(start, MARGIN), min(start + step, frames)
        audio = sound.read((start - before) * hop, (end + MARGIN) * hop)
        if with_silence:
            audio = np.pad(audio, (0, (end + MARGIN - start + before) * hop - len(audio)))
        block = _features(extractor, audio, truncation=False, padding="longest")[:, before:][:, : end - start]
        open_memmap(path, "r+")[:, start:end], loudest = block, max(loudest, block.max())
    for start in range(0, frames, step):  # each block had a floor of its own
        block = open_memmap(path, "r+")[:, start : start + step]
        np.maximum(block, loudest - FLOOR, out=block)


def frames_in(path: Path) -> int:
    return int(_opened(path).shape[1])


def load(path: Path, start: int, frames: int) -> np.ndarray:
    """`frames` frames from `start`, padded with zeros past the end, as in Whisper's long-form loop."""
    part = _opened(path)[:, start : start + frames]
    return np.ascontiguousarray(np.pad(part, [(0, 0), (0, frames - part.shape[1])]))


def _opened(path: Path) -> np.ndarray:
    with _PARSING:
        return np.asarray(open_memmap(path, "r"))


def _features(extractor: Any, audio: np.ndarray, **options: Any) -> np.ndarray:
    made = extractor(audio, sampling_rate=extractor.sampling_rate, return_tensors="np", **options)
    return np.asarray(made.input_features[0], np.float32)
