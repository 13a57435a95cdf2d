"""Does an hour of audio cost ten times what six minutes do, in the same memory?

    python scripts/benchmark_long_audio.py

whisper-tiny decodes the built-in clips, joined in a seeded order, on ONNX Runtime with timestamps. Each figure is of a
whole run, the reference's decodes included. Exits with 1 if the hour takes over 12 times as long, or over 1.25
times the memory.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile
from runs.commands import RUN

from decodebench.defaults import DEFAULT_STORE
from decodebench.families.audio import read_audio
from decodebench.store import Store
from decodebench.suite.file import BUILT_IN
from decodebench.support.scratch import scratch_folder

RATE = 16_000
MOST_TIME, MOST_MEMORY = 12, 1.25
SUITE = """
models.whisper.source = "openai/whisper-tiny"
workloads.talk = { model = "whisper", inputs = "talk.flac", generate = { language = "en", return_timestamps = true } }
targets.onnxruntime.backend = "onnxruntime"
timing.samples = 1
"""


def write_talk(path: Path, minutes: float) -> None:
    random, left = np.random.default_rng(0), int(minutes * 60 * RATE)
    clips = [read_audio(clip, RATE) for clip in sorted((BUILT_IN / "clips").glob("*.flac"))]
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        while left > 0:
            piece = np.pad(clips[random.integers(len(clips))], (0, int(random.integers(RATE // 2, 3 * RATE))))[:left]
            file.write(piece + random.normal(0, 1e-3, len(piece)))
            left -= len(piece)


def measure(folder: Path, minutes: float) -> tuple[float, float]:
    """Seconds, and the peak of all processes' resident sizes together."""
    write_talk(folder / "talk.flac", minutes)
    start, peak = time.perf_counter(), 0
    run = psutil.Popen([*RUN, "--fresh"], cwd=folder, stdout=sys.stderr)
    while run.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (run, *run.children(recursive=True))))
        time.sleep(0.5)
    seconds, (cell,) = time.perf_counter() - start, Store(folder / DEFAULT_STORE).runs()[0][-1].cells
    if cell.status != "pass" or not cell.latency:
        sys.exit(f"{minutes:g} minutes: {cell.status}")
    worker = (cell.latency.processes[0].peak_memory or 0) / 1e6
    print(
        f"{minutes:g} minutes, {len(cell.items[0].traces)} windows: the run takes {seconds:.0f} s "
        f"and {peak / 1e6:.0f} MB, and one decode {cell.latency.median_s:.1f} s and {worker:.0f} MB",
        flush=True,
    )
    return seconds, peak


def main() -> None:
    with scratch_folder() as folder:
        (folder / "decodebench.toml").write_text(SUITE)
        measure(folder, 0.1)  # installs and exports
        (short_s, short_peak), (long_s, long_peak) = measure(folder, 6), measure(folder, 60)
    print(f"The hour takes {long_s / short_s:.1f} times as long, in {long_peak / short_peak:.2f} times the memory")
    sys.exit(0 if long_s <= MOST_TIME * short_s and long_peak <= MOST_MEMORY * short_peak else 1)


if __name__ == "__main__":
    main()
