"""The workloads that every part times, and the peers' environment and files."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from decodebench import environments
from decodebench.environments import requirements
from decodebench.environments.workers import Worker
from decodebench.errors import CannotMeasure
from decodebench.families.inputs import Inputs
from decodebench.suite.file import BUILT_IN, load_suite
from decodebench.suite.planning import make_plan
from decodebench.support import cache
from decodebench.targets.base import Launch
from decodebench.targets.launcher import Launcher

INSIDE = Path(__file__).parent / "inside"
PEER_TRANSFORMERS = "transformers==4.57.6"  # the last that optimum-onnx takes
PEERS = ["optimum-onnx[onnxruntime]==0.1.0", "optimum-benchmark==0.6.0", PEER_TRANSFORMERS]
PROMPT = "Late in the autumn the boats of the village were pulled up on the"
# Each workload's exact count of new tokens, so that every side does the same work, and its other options.
OPTIONS: dict[str, tuple[int, list[str]]] = {
    "opt-greedy": (32, []),
    "opt-beams": (32, ["num_beams = 5"]),
    "opt-penalised": (32, ["repetition_penalty = 1.3"]),
    "opt-short": (4, []),
    "whisper-greedy": (24, ['language = "en"']),
    "whisper-beams": (24, ['language = "en"', "num_beams = 5"]),
}
TASKS = {"opt": "text-generation", "whisper": "automatic-speech-recognition"}

Figures = Iterator[tuple[str, bool]]  # a line, and whether it meets its goal


class Cells:
    def __init__(self, folder: Path, opt: str) -> None:
        self.folder = folder
        lines = [f"models.opt.source = {json.dumps(opt)}", 'models.whisper.source = "openai/whisper-tiny"']
        inputs = {"opt": f'prompts = ["{PROMPT}"]', "whisper": f'inputs = "{BUILT_IN / "clips/garden.flac"}"'}
        for name, (count, options) in OPTIONS.items():
            model = name.partition("-")[0]
            generate = ", ".join([*options, f"min_new_tokens = {count}", f"max_new_tokens = {count}"])
            lines.append(f'workloads.{name} = {{ model = "{model}", {inputs[model]}, generate = {{ {generate} }} }}')
        self.text = "\n".join(lines) + "\n"
        (folder / "suite.toml").write_text(self.text)
        self.plan = make_plan(load_suite(folder / "suite.toml"))
        for reason in self.plan.unavailable.values():
            raise CannotMeasure(reason)

    def launch(self, name: str, target: str) -> tuple[Launch, dict[str, Any]]:
        """And the request for the workload's one item."""
        inputs = Inputs(self.plan.cases[name], self.folder)
        batch = next(inputs.batches())
        return Launcher(self.plan.targets[target], inputs).launch(batch), inputs.request(batch)

    @cached_property
    def peers(self) -> environments.Environment:
        return environments.ensure("torch", extra=requirements.parse(PEERS))

    def optimum_export(self, name: str) -> Path:
        case = self.plan.cases[name]

        def export(out: Path) -> None:
            with Worker(self.peers) as worker:
                arguments = {"folder": str(case.folder), "out": str(out), "task": TASKS[case.family]}
                worker.task(f"{INSIDE / 'export_with_optimum.py'}:export", **arguments)

        return cache.folder("artifacts", "optimum-" + cache.digest(case.model.digest, PEERS), export)[0]
