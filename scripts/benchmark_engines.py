"""What does SmolLM2-135M cost, and what does rounding cost it, on every CPU engine and precision?

    python scripts/benchmark_engines.py [--binary LLAMA_SERVER] [--store FOLDER]

One run decodes three chats greedily on every target. Prints a table, and llama.cpp's speed by its own clock.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import median

import decodebench
from decodebench.schema import Cell

PRECISIONS = {
    "torch-cpu": ("fp32", "bf16"),
    "onnxruntime": ("fp32", "int8"),
    "tflite-x86": ("fp32", "int8"),
    "openvino": ("fp32", "int8"),
    "ctranslate2": ("fp32", "int8"),
    "onnxruntime-genai": ("fp32", "int4"),
    "llama-cpp": ("fp16", "q8_0", "q4_k_m", "q4_0"),
}
QUESTIONS = (
    "Why is the sky blue?",
    "Write a short poem about a ferry.",
    "How do I reverse a list in Python?",
)
HEADS = ("Target", "Top-1", "Mean regret", "Tokens/s", "First token", "Memory", "Files", "Verdict")


def suite_text(binary: Path | None) -> str:
    chats = ", ".join(f'{{ messages = [{{ role = "user", content = "{each}" }}] }}' for each in QUESTIONS)
    text = f"""
models.smol.source = "HuggingFaceTB/SmolLM2-135M-Instruct"
workloads.chat = {{ model = "smol", prompts = [{chats}], generate = {{ do_sample = false, max_new_tokens = 24 }} }}
timing = {{ samples = 1, items = {len(QUESTIONS)} }}
"""
    for backend, precisions in PRECISIONS.items():
        for precision in precisions:
            text += f'[targets."{backend} {precision}"]\nbackend = "{backend}"\nprecision = "{precision}"\n'
            text += f"binary = {json.dumps(str(binary.resolve()))}\n" if binary and backend == "llama-cpp" else ""
    return text


def row(cell: Cell) -> list[str]:
    latency, verdict = cell.latency, f"{cell.status}: {cell.reason}" if cell.reason else cell.status
    if not (latency and cell.regret):
        return [cell.target, *[""] * (len(HEADS) - 2), verdict]
    return [
        cell.target,
        f"{cell.regret.top1:.3f}",
        f"{cell.regret.mean:.4f}",
        f"{latency.tokens_per_s:.1f}",
        f"{1000 * latency.first_token_s:.0f} ms" if latency.first_token_s else "",
        f"{(latency.processes[0].peak_memory or 0) / 1e6:.0f} MB",
        f"{(cell.model_bytes or 0) / 1e6:.0f} MB",
        verdict,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", type=Path, help="a llama-server in place of conda-forge's")
    parser.add_argument("--store", type=Path, help="keep the run here")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        suite = Path(scratch, "engines.toml")
        suite.write_text(suite_text(given.binary))
        cells = decodebench.run(suite, store=given.store or Path(scratch, "store")).cells
    print(f"| {' | '.join(HEADS)} |\n|{'---|' * len(HEADS)}")
    for cell in cells:
        print(f"| {' | '.join(row(cell))} |")
    for cell in cells:
        if (latency := cell.latency) and (own_s := latency.processes[0].engine_s):
            print(f"{cell.target}: our tokens a second are {median(own_s) / latency.median_s:.1%} of its own")


if __name__ == "__main__":
    main()
