"""optimum-benchmark over a list of cells, each in a process of its own as by default: `python THIS.py CELLS_JSON`."""

import json
import sys

from optimum_benchmark import Benchmark, BenchmarkConfig, InferenceConfig, ORTConfig, ProcessConfig, PyTorchConfig

if __name__ == "__main__":
    for cell in json.loads(sys.argv[1]):
        kind = PyTorchConfig if cell["target"] == "torch-cpu" else ORTConfig
        threads = {"intra_op_num_threads": 1, "inter_op_num_threads": 1}
        own = threads | ({} if kind is PyTorchConfig else {"session_options": threads})
        backend = kind(model=cell["folder"], task=cell["task"], library="transformers", device="cpu", **own)
        scenario = InferenceConfig(**cell["scenario"])
        report = Benchmark.launch(BenchmarkConfig("cell", backend=backend, scenario=scenario, launcher=ProcessConfig()))
        print(f"samples: {report.generate.latency.count}")
