"""Audio files as samples."""

from pathlib import Path

import numpy as np
import soundfile
import soxr

from ..errors import UsageError


def read_audio(path: Path, rate: int) -> np.ndarray:
    """Mono, at `rate`."""
    try:
        samples, own_rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise UsageError(f"cannot read {path.name}: {error}") from None
    if not np.isfinite(samples).all():
        raise UsageError(f"{path.name} holds samples that are NaN or infinite")
    mono = samples.mean(1)
    return np.asarray(mono if own_rate == rate else soxr.resample(mono, own_rate, rate))
