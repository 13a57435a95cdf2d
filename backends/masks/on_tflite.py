"""Run a converted masking graph on either TFLite runtime."""

from __future__ import annotations

import numpy as np

from ..adapters.tflite_runners import Model


def run(path: str, probes: list[dict[str, np.ndarray]], runtime: str) -> list[dict[str, np.ndarray]]:
    model = Model(path, runtime, threads=1)
    (signature,) = model.inputs
    return [model.run(signature, probe) for probe in probes]
