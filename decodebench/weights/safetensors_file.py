"""The floats of a safetensors file. Each quantiser packs its integers in a way of its own, so those are left out."""

from collections.abc import Iterator
from pathlib import Path

import ml_dtypes  # noqa: F401 (gives NumPy a bfloat16)
import numpy as np
from safetensors import safe_open

from .tensors import Weight


def read_safetensors(path: Path) -> Iterator[Weight]:
    with safe_open(path, "numpy") as file:
        for name in file.keys():  # noqa: SIM118 (not a dict)
            if file.get_slice(name).get_dtype() in ("F32", "F16", "BF16"):
                yield Weight(name, file.get_tensor(name).astype(np.float32))
