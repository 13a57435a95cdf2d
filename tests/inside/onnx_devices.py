"""What the ONNX Runtime adapter does for a GPU, done on the CPU."""

from pathlib import Path

import numpy as np

from backends.adapters.onnx_session import OnnxAdapter, Resident


class Profiled(OnnxAdapter):
    def inference(self, request, encoded):
        raise NotImplementedError


def placed(path):
    adapter = Profiled("cpu", 1)
    adapter.finds_nodes = True
    graph = adapter.open(Path(path))
    (output,) = graph({"x": np.arange(6).reshape(3, 2)}).values()
    return {
        "nodes": adapter.nodes(),
        "stays": isinstance(output, Resident),
        "rows": np.asarray(graph.reordered(output, np.array([2, 2, 0]))).tolist(),
    }
