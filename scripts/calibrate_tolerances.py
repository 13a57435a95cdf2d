"""How far do sound targets stray from the reference in each precision, on real speech and prompts?

    python scripts/calibrate_tolerances.py CLIPS [TARGET ...]

CLIPS is a manifest of real clips. Prints a row for each target and model. Exits with 1 if a cell fails.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import decodebench
from decodebench.judge.drift import row_pairs
from decodebench.judge.evidence import Evidence
from decodebench.judge.reading import read_segment
from decodebench.judge.regrets import choices_of
from decodebench.schema import Cell
from decodebench.store import Store

TARGETS = {
    "onnx-fp16": 'backend = "onnxruntime", precision = "fp16"',
    "onnx-int8": 'backend = "onnxruntime", precision = "int8"',
    "litert-int8": 'backend = "tflite-x86", precision = "int8"',
    "torch-bf16": 'backend = "torch-cpu", precision = "bf16"',
    "litert-fp16": 'backend = "tflite-x86", precision = "fp16"',
    "torch-fp16": 'backend = "torch-cpu", precision = "fp16"',
    "tflite-runtime-int8": 'backend = "tflite-x86", precision = "int8", runtime = "tflite-runtime"',
}
PROMPTS = [
    "The committee met on Tuesday and decided",
    "To make the dough, mix the flour with",
    "She opened the letter and",
    "In 1911 the expedition reached",
    "The function returns an error when",
    "Shares fell sharply after the company",
    "My favourite thing about winter is",
    "Q: Why is the sky blue?\nA:",
    "The patient was admitted with",
    "He scored twice in the second half, and",
    "Dear Ms Okafor, thank you for",
    "The river rises in the hills to the north of",
    "If the battery does not charge,",
    "Once there was a fox who",
    "The court ruled that the",
    "Tomorrow will be cloudy, with",
    "1, 2, 3, 5, 8,",
    "Researchers found that bees",
    "I never meant to",
    "The second album, recorded in",
]


def suite_text(clips: Path, targets: list[str]) -> str:
    return f"""
[models]
whisper.source = "openai/whisper-tiny"
opt.source = "standin:distilgpt2"

[workloads]
speech = {{ model = "whisper", inputs = {json.dumps(str(clips))}, generate = {{ max_new_tokens = 48 }} }}
text = {{ model = "opt", prompts = {json.dumps(PROMPTS)}, generate = {{ max_new_tokens = 20 }} }}

[workloads.text-beams]
model = "opt"
prompts = {json.dumps(PROMPTS[:8])}
batch_size = 4
generate = {{ max_new_tokens = 12, num_beams = 3, repetition_penalty = 1.3 }}

[timing]
samples = 0

[targets]
""" + "".join(f"{name} = {{ {TARGETS[name]} }}\n" for name in targets)


def segments_of(cells: list[Cell], store: Store) -> Iterator[Evidence]:
    for evidence in (store.evidence(cell.evidence) for cell in cells if cell.evidence):
        for segment in evidence.segments:
            yield read_segment(segment, evidence.conditions, store.trace).evidence


def figures(segments: list[Evidence]) -> list[str]:
    by_segment = [[choice.regret for choice in choices_of(each, each.trace) or ()] for each in segments]
    regrets = [regret for own in by_segment for regret in own]
    traces = [(each, trace) for each in segments for trace in (each.trace, each.decode("forced"))]
    pairs = [pair for evidence, trace in traces for pair in row_pairs(evidence, trace)]
    if not (regrets and pairs):
        return []
    values = [
        regrets.count(0) / len(regrets),
        fmean(regrets),
        max(regrets),
        max(pair.error for pair in pairs),
        fmean(pair.kl_divergence or 0 for pair in pairs),
    ]
    return [str(len(regrets)), *(f"{value:.3g}" for value in values)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("targets", nargs="*", help=f"some of {', '.join(TARGETS)}")
    parser.add_argument("--store", type=Path, help="keep the runs here")
    arguments = parser.parse_args()
    print("| Target | Model | Tokens | Top-1 | Mean regret | Worst regret | Worst score error | KL divergence |")
    print("|---|---|---|---|---|---|---|---|")
    problems = []
    with tempfile.TemporaryDirectory() as scratch:
        suite, store = Path(scratch, "calibration.toml"), arguments.store or Path(scratch, "store")
        for target in arguments.targets or TARGETS:
            suite.write_text(suite_text(arguments.clips.resolve(), [target]))
            cells = decodebench.run(suite, store=store).cells
            for model, own in (("Whisper", cells[:1]), ("OPT", cells[1:])):
                row = [target, model, *figures(list(segments_of(own, Store(store))))]
                print(f"| {' | '.join(row)} |", flush=True)
            problems += [f"{target}, {cell.workload}: {cell.reason}" for cell in cells if cell.status != "pass"]
    print(*problems, sep="\n")
    return bool(problems)


if __name__ == "__main__":
    raise SystemExit(main())
