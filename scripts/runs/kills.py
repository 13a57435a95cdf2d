"""kill -9 at any moment of a run of many short cells."""

import os
import random
import re
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from seeded_opt import save_model
from speed.cells import Figures

from decodebench.defaults import DEFAULT_STORE
from decodebench.schema import Run
from decodebench.store import Store

from .commands import RUN, outcomes, timed_run

KILLS, WORKLOADS = 30, 20
SUITE = """
models.opt.source = "model"
targets.onnxruntime.backend = "onnxruntime"
targets.tflite-x86.backend = "tflite-x86"
"""
WORKLOAD = 'workloads.w{0} = {{ model = "opt", prompts = [[2, {0}, 11]], generate = {{ max_new_tokens = 32 }} }}\n'


@dataclass(frozen=True)
class Aftermath:
    kept: int  # cells
    lost: int
    damaged: int  # files
    resumed: bool
    left_behind: int  # temporary folders, after the next run


def measure(scratch: Path) -> Figures:
    save_model(scratch / "model", layers=2)
    (scratch / "decodebench.toml").write_text(SUITE + "".join(WORKLOAD.format(3 + at) for at in range(WORKLOADS)))
    timed_run(scratch)  # installs and exports
    seconds, whole = timed_run(scratch)
    moments = random.Random(0)
    kills = [_kill_and_resume(scratch, moments.uniform(0, seconds), whole) for _ in range(KILLS)]
    midway = sum(0 < each.kept < len(whole.cells) for each in kills)
    yield f"{midway} of {KILLS} kills came between the first and last of {len(whole.cells)} cells", midway > 0
    kept, lost = sum(each.kept for each in kills), sum(each.lost for each in kills)
    yield f"{kept} finished cells were kept, and {lost} lost", not lost
    damaged, left = sum(each.damaged for each in kills), sum(each.left_behind for each in kills)
    yield f"{damaged} damaged run files; {left} temporary folders outlived the next run", not (damaged or left)
    resumed = sum(each.resumed for each in kills)
    yield f"--reuse took all kept cells and gave an unbroken run's tokens {resumed} times", resumed == KILLS


def _kill_and_resume(project: Path, after_s: float, whole: Run) -> Aftermath:
    store, temporary = Store(project / DEFAULT_STORE), project / "temporary"
    shutil.rmtree(store.folder)
    temporary.mkdir(exist_ok=True)
    variables = os.environ | {"TMPDIR": str(temporary)}
    output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(RUN, cwd=project, env=variables, text=True, **output) as run:  # type: ignore[call-overload]
        time.sleep(after_s)
        run.kill()
        announced = set(re.findall(r"^\[\d+/\d+\] (\S+) on (\S+):", run.communicate()[1], re.MULTILINE))
    runs, problems = store.runs()
    kept = {place for each in runs for place in outcomes(each)}
    _, resumed = timed_run(project, "--reuse", env=variables)
    taken = {(cell.workload, cell.target) for cell in resumed.cells if cell.reused_from}
    return Aftermath(
        kept=len(kept),
        lost=len(announced - kept),
        damaged=len(problems),
        resumed=taken == kept and outcomes(resumed) == outcomes(whole),
        left_behind=len(list(temporary.glob("decodebench-*"))),
    )
