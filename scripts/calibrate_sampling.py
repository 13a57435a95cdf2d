"""How often does a sound sampler fail, and how small an error in temperature is caught?

    python scripts/calibrate_sampling.py [alarms] [temperature] [--model SOURCE]

Every cell has a seed of its own. Exits with 1 if there is more than one false alarm in 200 cells.
"""

import argparse
import json
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from seeded_opt import save_model

import decodebench
from decodebench.schema import Cell

PROMPTS = [[2, 9, 31], [2, 50], [2, 40, 41, 42, 43], [2, 17, 8]]
OPTIONS = [
    "temperature = 0.7, top_k = 0",
    "top_k = 3",
    "top_p = 0.6, top_k = 0",
    "temperature = 1.3, top_k = 20, top_p = 0.9, repetition_penalty = 1.3",
    "temperature = 0.4, no_repeat_ngram_size = 2, num_return_sequences = 2",
]
SOUND = {
    "torch-cpu": 'backend = "torch-cpu"',
    "onnxruntime": 'backend = "onnxruntime"',
    "int8": 'backend = "onnxruntime", precision = "int8"',
}
SOUND_CELLS, MOST_FALSE_ALARMS = 210, 1 / 200
SOUND_BUDGET = 512  # tokens a cell, to keep the script short
RATIOS, CELLS_A_RATIO = (0.9, 1.05, 1.1), 10
PLUGIN = Path(__file__).with_name("off_temperature.py")


def measure(folder: Path, source: str, target: str, options: list[str], first_seed: int, more: str = "") -> list[Cell]:
    text = f"models.opt.source = {json.dumps(source)}\ntargets.sampler = {{ {target} }}\ntiming.samples = 0\n{more}\n"
    for seed, own in enumerate(options, first_seed):
        text += f'[workloads.seed-{seed}]\nmodel = "opt"\nprompts = {PROMPTS}\nseed = {seed}\n'
        text += f"batch_size = {1 + seed % 2 * 3}\ngenerate = {{ do_sample = true, max_new_tokens = 16, {own} }}\n"
    (folder / "suite.toml").write_text(text)
    return decodebench.run(folder / "suite.toml", store=folder / "store").cells


def false_alarms(folder: Path, source: str) -> int:
    each, alarms = SOUND_CELLS // len(SOUND), 0
    options = list(islice(cycle(OPTIONS), each))
    for number, (name, target) in enumerate(SOUND.items()):
        cells = measure(folder, source, target, options, number * each, f"tolerances.sampled_tokens = {SOUND_BUDGET}")
        tested = sum(cell.checks.get("sampling") == "passed" for cell in cells)
        failed = [cell for cell in cells if cell.status != "pass"]
        print(f"{name}: {len(failed)} of {len(cells)} cells do not pass; {tested} showed their odds", flush=True)
        for cell in failed:
            print(f"  {cell.workload}: {cell.findings[0].message if cell.findings else cell.reason}")
        alarms += len(failed)
    return alarms


def caught(folder: Path, source: str, ratios: list[float]) -> None:
    for number, ratio in enumerate(ratios):
        target = f'backend = "plugin", plugin = {json.dumps(str(PLUGIN.resolve()))}, settings.ratio = {ratio}'
        cells = measure(folder, source, target, OPTIONS[:1] * CELLS_A_RATIO, number * CELLS_A_RATIO)
        draws = [cell.draws for cell in cells if cell.draws]
        failed = sum(cell.reason == "sampling-mismatch" for cell in cells)
        print(
            f"temperature × {ratio:g}: caught in {failed} of {len(cells)} cells,",
            f"which drew {median(each.tokens for each in draws):.0f} tokens",
            f"and promised to show {median(each.visible_temperature_error or 0 for each in draws):.0%}",
            flush=True,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["alarms", "temperature"])
    parser.add_argument("--model", help="an OPT checkpoint in place of the seeded one")
    parser.add_argument("--ratios", nargs="+", type=float, default=RATIOS, help="of the wrong temperature to the right")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        save_model(folder / "seeded", layers=1)
        source = arguments.model or "seeded"
        alarms = false_alarms(folder, source) if "alarms" in arguments.parts else 0
        if "temperature" in arguments.parts:
            caught(folder, source, arguments.ratios)
    return alarms > MOST_FALSE_ALARMS * SOUND_CELLS


if __name__ == "__main__":
    raise SystemExit(main())
