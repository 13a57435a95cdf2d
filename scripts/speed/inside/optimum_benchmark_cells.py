"""optimum-benchmark over a list of cells, each in a process of its own as by default: `python THIS.py CELLS_JSON`."""

import json
import sys

import optimum.pipelines
from optimum_benchmark import Benchmark, BenchmarkConfig, InferenceConfig, ORTConfig, ProcessConfig, PyTorchConfig

# optimum-benchmark 0.6.0 takes a class's name from a table that optimum 2 dropped, and optimum 1 needs an older torch.
optimum.pipelines.ORT_SUPPORTED_TASKS = {"text-generation": {"class": [type("ORTModelForCausalLM", (), {})]}}

if __name__ == "__main__":
    for cell in json.loads(sys.argv[1]):
        kind = PyTorchConfig if cell["target"] == "torch-cpu" else ORTConfig
        threads = {"intra_op_num_threads": 1, "inter_op_num_threads": 1}
        own = threads | ({} if kind is PyTorchConfig else {"session_options": threads})
        backend = kind(model=cell["folder"], task=cell["task"], library="transformers", device="cpu", **own)
        scenario = InferenceConfig(**cell["scenario"])
        report = Benchmark.launch(BenchmarkConfig("cell", backend=backend, scenario=scenario, launcher=ProcessConfig()))
        print(f"samples: {report.generate.latency.count}")
