"""Run a converted masking graph on either TFLite runtime."""

from __future__ import annotations

import numpy as np

from ..adapters.tflite_runners import ForcedFp16Model, Model


def run(path: str, probes: list[dict[str, np.ndarray]], runtime: str, force_fp16: bool) -> list[dict[str, np.ndarray]]:
    model = (ForcedFp16Model if force_fp16 else Model)(path, runtime, threads=1)
    (signature,) = model.inputs
    return [model.run(signature, probe) for probe in probes]
