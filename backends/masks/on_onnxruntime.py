"""Run an exported masking graph on ONNX Runtime's CPU provider."""

from __future__ import annotations

import numpy as np
import onnxruntime

from ..errors import under_test


def run(path: str, probes: list[dict[str, np.ndarray]]) -> list[dict[str, np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with under_test():
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        dtype = np.float16 if session.get_inputs()[0].type == "tensor(float16)" else np.float32
        results = [session.run(None, {**probe, "scores": probe["scores"].astype(dtype)}) for probe in probes]
    return [{"scores": scores, "token": token} for scores, token in results]
