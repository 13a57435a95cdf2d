"""From the command to its end for six cells, with everything installed and exported, beside optimum-benchmark."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runs.commands import timed

from decodebench.families.inputs import Inputs
from decodebench.schema import Run

from .cells import INSIDE, PEER_TRANSFORMERS, TASKS, Cells, Figures
from .pairs import ONE_THREAD

WORKLOADS = ("opt-greedy", "opt-beams", "opt-penalised")  # optimum-benchmark cannot make inputs for Whisper
TARGETS = ("torch-cpu", "onnxruntime")
MOST_SHARE = 0.08


def measure(cells: Cells) -> Figures:
    text = cells.text + f'targets.torch-cpu = {{ backend = "torch-cpu", with = ["{PEER_TRANSFORMERS}"] }}\n'
    command = [sys.executable, "-m", "decodebench", "run", "six.toml", "--json"]
    command += [*(f"--workload={name}" for name in WORKLOADS), *(f"--target={name}" for name in TARGETS)]
    (cells.folder / "six.toml").write_text(text + "timing.samples = 0")
    _timed(command, cells.folder)  # installs, exports, and decodes the reference
    (cells.folder / "six.toml").write_text(text)
    ours_s, output = _timed(command, cells.folder)
    ours = Run.model_validate_json(output).cells
    counts = [len(cell.latency.processes[0].total_s) for cell in ours if cell.latency]
    yield f"decodebench takes {ours_s:.0f} s, with {counts} samples", True
    listed = json.dumps([_cell(cells, cell.workload, cell.target) for cell in ours])
    theirs_s, output = _timed([*cells.peers.command, INSIDE / "optimum_benchmark_cells.py", listed], cells.folder)
    samples = list(map(int, re.findall(r"^samples: (\d+)", output, re.MULTILINE)))
    text = f"optimum-benchmark takes {theirs_s:.0f} s, with {samples} samples; ours is {ours_s / theirs_s:.2f} of it"
    yield text, ours_s / theirs_s <= MOST_SHARE


def _cell(cells: Cells, name: str, target: str) -> dict[str, Any]:
    workload = cells.plan.cases[name]
    inputs = Inputs(workload, cells.folder)
    request = inputs.request(next(inputs.batches()))
    shapes = {"batch_size": 1, "sequence_length": len(request["prompts"][0])}
    return {
        "target": target,
        "folder": str(workload.folder if target == "torch-cpu" else cells.optimum_export(name)),
        "task": TASKS[workload.family],
        "scenario": {"input_shapes": shapes, "generate_kwargs": request["generate"]},
    }


def _timed(command: Sequence[str | Path], folder: Path) -> tuple[float, str]:
    return timed(command, folder, env=os.environ | ONE_THREAD)
