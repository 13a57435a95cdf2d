"""From the command to its end for six cells, with everything installed and exported, beside optimum-benchmark."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from decodebench import processes
from decodebench.suite import Timing

from .cells import INSIDE, PEER_TRANSFORMERS, TASKS, Cells, Figures
from .pairs import ONE_THREAD

WORKLOADS = ("opt-greedy", "opt-beams", "whisper-greedy")
TARGETS = ("torch-cpu", "onnxruntime")
MOST_SHARE = 1 / 5


def measure(cells: Cells) -> Figures:
    targets = f'targets.torch-cpu = {{ backend = "torch-cpu", with = ["{PEER_TRANSFORMERS}"] }}\n'
    (suite := cells.folder / "six.toml").write_text(cells.text + targets)
    ours = [sys.executable, "-m", "decodebench", "run", str(suite), f"--store={cells.folder / 'store'}"]
    ours += [*(f"--workload={name}" for name in WORKLOADS), *(f"--target={name}" for name in TARGETS)]
    _timed(ours, cells.folder)  # installs, exports, and decodes the reference
    ours_s, _ = _timed(ours, cells.folder)
    equal = {"iterations": Timing().samples, "duration": 0, "warmup_runs": 1}
    for name, scenario in (("its defaults", {}), ("our sample count", equal)):
        listed = json.dumps([_cell(cells, workload, target, scenario) for target in TARGETS for workload in WORKLOADS])
        theirs_s, output = _timed([*cells.peers.command, INSIDE / "optimum_benchmark_cells.py", listed], cells.folder)
        samples = ", ".join(re.findall(r"^samples: (\d+)", output, re.MULTILINE))
        text = f"{ours_s:.0f} s, {ours_s / theirs_s:.2f} of optimum-benchmark's {theirs_s:.0f} s with {name}"
        yield f"{text} (samples: {samples})", bool(scenario) or ours_s / theirs_s <= MOST_SHARE


def _cell(cells: Cells, name: str, target: str, scenario: dict[str, int]) -> dict[str, Any]:
    workload = cells.workloads[name]
    request = workload.request(next(workload.batches()))
    shapes = {"batch_size": 1, "sequence_length": len(request["prompts"][0])}
    return {
        "target": target,
        "folder": str(workload.checkpoint.folder if target == "torch-cpu" else cells.optimum_export(name)),
        "task": TASKS[workload.checkpoint.family],
        "scenario": {"input_shapes": shapes, "generate_kwargs": request["generate"], **scenario},
    }


def _timed(command: Sequence[str | Path], folder: Path) -> tuple[float, str]:
    start = perf_counter()
    done = processes.run(command, cwd=folder, env=os.environ | ONE_THREAD)
    if done.returncode:
        sys.exit(f"{command[1]} ended with {done.returncode}: {processes.last_words(done.stdout + done.stderr, 2000)}")
    return perf_counter() - start, done.stdout
