"""What does whisper-tiny cost, and how well does it hear, on every CPU runtime and precision?

    python scripts/benchmark_runtimes.py CLIPS

CLIPS is a manifest of real clips with transcripts. One run decodes them greedily on every target. Prints a table.
"""

import argparse
import json
import tempfile
from pathlib import Path

import decodebench
from decodebench.schema import Cell
from decodebench.targets.base import BACKENDS

LEFT_OUT = ("torch-cuda", "tflite-arm", "plugin")  # a GPU, an emulator, and the team's own


def targets() -> dict[str, str]:
    found = {}
    for name, backend in BACKENDS.items():
        for precision in () if name in LEFT_OUT else backend.precisions:
            keys = f'backend = "{name}"\nprecision = "{precision}"\n'
            found[f"{name} {precision}"] = keys + ("flash_attention = false\n" if name == "whisper-cpp" else "")
        if name == "whisper-cpp":
            found[f"{name} fp16 with flash attention"] = f'backend = "{name}"\nflash_attention = true\n'
    return found


def suite_text(clips: Path) -> str:
    return f"""
models.whisper.source = "openai/whisper-tiny"
workloads.speech = {{ model = "whisper", inputs = {json.dumps(str(clips))} }}
timing = {{ samples = 1, items = 1000 }}
""" + "".join(f'[targets."{name}"]\n{keys}' for name, keys in targets().items())


def row(cell: Cell) -> list[str]:
    latency, verdict = cell.latency, f"{cell.status}: {cell.reason}" if cell.reason else cell.status
    if not (latency and cell.wer is not None and cell.wer_interval and cell.regret):
        return [cell.target, *[""] * 5, verdict]
    low, high = cell.wer_interval
    return [
        cell.target,
        f"{cell.wer:.1%} ({low:.1%} to {high:.1%})",
        f"{latency.real_time_factor:.3f}",
        f"{(latency.processes[0].peak_memory or 0) / 1e6:.0f} MB",
        f"{(cell.model_bytes or 0) / 1e6:.0f} MB",
        f"{cell.regret.top1:.3f}",
        verdict,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--store", type=Path, help="keep the run here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        suite = Path(scratch, "runtimes.toml")
        suite.write_text(suite_text(arguments.clips.resolve()))
        cells = decodebench.run(suite, store=arguments.store or Path(scratch, "store")).cells
    print("| Target | WER | Real-time factor | Memory | Files | Top-1 | Verdict |\n|---|---|---|---|---|---|---|")
    for cell in cells:
        print(f"| {' | '.join(row(cell))} |")


if __name__ == "__main__":
    main()
