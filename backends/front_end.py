"""A team's own way from audio to Whisper's features."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .errors import CannotMeasure, under_test
from .own_file import import_file


def features(path: str, audio: np.ndarray, sample_rate: int) -> np.ndarray:
    function = _function_in(path)
    with under_test():
        return np.asarray(function(audio, sample_rate), np.float32)


@cache
def _function_in(path: str) -> Any:
    with under_test():
        module = import_file("decodebench_front_end", path)
    if not hasattr(module, "features"):
        raise CannotMeasure(f"{Path(path).name} defines no features(audio, sample_rate)")
    return module.features
