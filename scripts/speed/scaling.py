"""The time and the host's memory of a whole run, at two sizes. Items are new each time, so no result is cached."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
from seeded_opt import VOCABULARY, save_model

from decodebench.suite.file import BUILT_IN
from decodebench.support import processes

from .cells import Cells, Figures

GROWTH = 10
MOST_MEMORY_GROWTH = 1.25


def measure(cells: Cells) -> Figures:
    save_model(cells.folder / "seeded", layers=1)  # so small that the harness's own costs show
    for kind, write, count in (("prompts", _prompts, 300), ("clips", _clips, 10)):
        _run(write(cells.folder, 1))  # installs and exports
        (short_s, low_mb), (long_s, high_mb) = (_run(write(cells.folder, size)) for size in (count, count * GROWTH))
        text = f"{count} {kind} take {short_s:.0f} s and {low_mb:.0f} MB; "
        text += f"{count * GROWTH} take {long_s:.0f} s and {high_mb:.0f} MB"
        yield text, long_s <= GROWTH * short_s and high_mb <= MOST_MEMORY_GROWTH * low_mb


def _prompts(folder: Path, count: int) -> Path:
    prompts = np.random.default_rng().integers(3, VOCABULARY, (count, 12)).tolist()
    return _suite(folder, "seeded", f"prompts = {prompts}")


def _clips(folder: Path, count: int) -> Path:
    samples, rate = soundfile.read(BUILT_IN / "clips/ferry.flac")
    (clips := folder / f"clips-{count}").mkdir()
    for number in range(count):
        soundfile.write(clips / f"{number}.flac", samples + np.random.default_rng().normal(0, 1e-3, len(samples)), rate)
    return _suite(folder, "openai/whisper-tiny", f'inputs = "{clips.name}"')


def _suite(folder: Path, source: str, items: str) -> Path:
    workload = f'model = "model"\n{items}\ngenerate = {{ max_new_tokens = 4 }}\n'
    (folder / "scaling.toml").write_text(f'models.model.source = "{source}"\n[workloads.many]\n{workload}')
    return folder / "scaling.toml"


def _run(suite: Path) -> tuple[float, float]:
    """Seconds, and the host's peak resident MB without its workers."""
    command = [sys.executable, "-m", "decodebench", "run", str(suite), "--target=onnxruntime"]
    start, peak_kib = time.perf_counter(), 0
    with processes.start(command, cwd=suite.parent, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as host:
        while host.poll() is None:
            with suppress(OSError, IndexError):
                peak_kib = int(Path(f"/proc/{host.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
            time.sleep(0.02)
    if host.returncode:
        sys.exit(f"the run of {suite.name} ended with exit code {host.returncode}")
    return time.perf_counter() - start, peak_kib * 1024 / 1e6
