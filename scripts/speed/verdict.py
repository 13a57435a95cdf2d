"""What a fresh verdict costs: its CPU time beside the least that could do, and its memory on a long prompt."""

import os
import resource
import subprocess
import sys
from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path

import numpy as np
from runs.commands import RUN
from seeded_opt import save_model

from decodebench import environments
from decodebench.environments.workers import variables_for
from decodebench.families import hub
from decodebench.support import processes

from .cells import INSIDE, Cells, Figures

MODEL, NEW_TOKENS = "distilbert/distilgpt2", 48
MOST_TIMES_THE_FLOOR = {24: 1.5, 240: 1.2}  # by count of prompts
WHO = ("The baker", "A young pilot", "My oldest neighbour", "The night nurse", "Her cousin", "The harbour master")
DID = ("walked home", "waited for hours", "wrote a long letter", "sold the boat", "missed the last train")
WHEN = ("at dawn", "in the rain", "last winter", "after the storm", "on Sunday", "too soon", "by chance", "that year")
VOCABULARY, PROMPT_LENGTHS, MOST_GROWTH = 150_000, (200, 2000), 1.2


def cpu_time(cells: Cells) -> Figures:
    folder, torch = hub.download(MODEL, ["*.json", "*.txt", "model.safetensors"]), environments.ensure("torch")
    prompts = [f"{who} {did} {when}, and" for when, did, who in product(WHEN, DID, WHO)]
    lengths = f"min_new_tokens = {NEW_TOKENS}, max_new_tokens = {NEW_TOKENS}"
    _write_suite(cells.folder, folder, 'prompts = "prompts.txt"', lengths)
    (cells.folder / "prompts.txt").write_text(prompts[0])
    _verdict(cells.folder)  # installs, and reads the files into memory
    for count, most in MOST_TIMES_THE_FLOOR.items():
        (cells.folder / "prompts.txt").write_text("\n".join(islice(prompts, count)))
        floor = [*torch.command, os.environ.get("VERDICT_FLOOR", INSIDE / "least_verdict.py"), folder, "prompts.txt"]
        theirs = _cpu_s(_usage([*floor, str(NEW_TOKENS)], cells.folder, variables_for(torch, threads=1)))
        ours = _cpu_s(_verdict(cells.folder))
        yield (
            f"{count} prompts take {ours:.0f} CPU s, and {theirs:.0f} at the least: {ours / theirs:.2f}",
            ours / theirs <= most,
        )


def memory(cells: Cells) -> Figures:
    save_model(model := cells.folder / "wide", layers=2, vocabulary=VOCABULARY, positions=2048)
    peaks = []
    for length in PROMPT_LENGTHS:
        prompt = np.random.default_rng(0).integers(3, VOCABULARY, length).tolist()
        _write_suite(cells.folder, model, f"prompts = [{prompt}]", "max_new_tokens = 8")
        peaks.append(_verdict(cells.folder).ru_maxrss * 1024 / 1e6)
    sizes = " and ".join(f"{peak:.0f} MB for {length}" for peak, length in zip(peaks, PROMPT_LENGTHS, strict=True))
    yield f"the largest process needs {sizes} tokens: {peaks[1] / peaks[0]:.2f}", peaks[1] / peaks[0] < MOST_GROWTH


def _write_suite(folder: Path, model: Path, prompts: str, options: str) -> None:
    workload = f'[workloads.text]\nmodel = "model"\n{prompts}\ngenerate = {{ {options} }}\n'
    (folder / "verdict.toml").write_text(f'models.model.source = "{model}"\n{workload}')


def _verdict(folder: Path) -> resource.struct_rusage:
    return _usage([*RUN, "verdict.toml", "--target=torch-cpu", "--fresh"], folder)


def _usage(
    command: Sequence[str | Path], folder: Path, variables: dict[str, str] | None = None
) -> resource.struct_rusage:
    """Of a command and all the processes that it starts."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with processes.start(command, cwd=folder, env=variables, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, command))} ended with exit code {os.waitstatus_to_exitcode(status)}")
    return usage


def _cpu_s(usage: resource.struct_rusage) -> float:
    return usage.ru_utime + usage.ru_stime
