"""Sound cells on the real runtimes."""

import json
from pathlib import Path
from typing import Any

import decodebench
from decodebench.schema import Cell

from .catalog import PROMPTS

LANGUAGE_TARGETS = {
    "torch-bf16": 'backend = "torch-cpu", precision = "bf16"',
    "onnx-fp16": 'backend = "onnxruntime", precision = "fp16"',
    "onnx-int8": 'backend = "onnxruntime", precision = "int8"',
    "litert-fp16": 'backend = "tflite-x86", precision = "fp16"',
    "litert-int8": 'backend = "tflite-x86", precision = "int8"',
    "tflite-runtime-int8": 'backend = "tflite-x86", precision = "int8", runtime = "tflite-runtime"',
    "openvino-int8": 'backend = "openvino", precision = "int8"',
}
SPEECH_TARGETS = {
    "onnx-int8": LANGUAGE_TARGETS["onnx-int8"],
    "litert-int8": LANGUAGE_TARGETS["litert-int8"],
    "openvino-int8": LANGUAGE_TARGETS["openvino-int8"],
    "ctranslate2-int8": 'backend = "ctranslate2", precision = "int8"',
    **{
        # Its flash attention has a fault of its own.
        f"whisper-cpp-{each}": f'backend = "whisper-cpp", precision = "{each}", flash_attention = false'
        for each in ("fp16", "int8", "q4_0")
    },
}
SMALL_TARGETS = {name: SPEECH_TARGETS[name] for name in ("ctranslate2-int8", "whisper-cpp-int8", "whisper-cpp-q4_0")}
SETTINGS = {
    "greedy": "generate = { max_new_tokens = 20 }",
    "padded": "batch_size = 2\ngenerate = { max_new_tokens = 12, repetition_penalty = 1.2 }",
    "beams": "generate = { max_new_tokens = 8, num_beams = 3 }",
}
PROMPTS_A_CELL, CELLS_A_SETTING, SMALL_CLIPS = 2, 5, 3


def language_cells(folder: Path) -> list[Cell]:
    workloads = [
        f"[workloads.{name}-{at}]\nprompts = {json.dumps(PROMPTS[at::CELLS_A_SETTING][:PROMPTS_A_CELL])}\n{keys}"
        for name, keys in SETTINGS.items()
        for at in range(CELLS_A_SETTING)
    ]
    return _run(folder, "standin:distilgpt2", workloads, LANGUAGE_TARGETS)


def speech_cells(folder: Path, clips: list[dict[str, Any]], small: bool) -> list[Cell]:
    """A cell for each clip."""
    workloads = [
        f"[workloads.clip-{at}]\ninputs = {json.dumps(clip['audio'])}\n"
        f'generate = {{ language = "{clip["language"]}", num_beams = 1, do_sample = false, return_timestamps = false }}'
        for at, clip in enumerate(clips[:SMALL_CLIPS] if small else clips)
    ]
    if small:
        return _run(folder, "openai/whisper-small", workloads, SMALL_TARGETS)
    return _run(folder, "openai/whisper-tiny", workloads, SPEECH_TARGETS)


def _run(folder: Path, source: str, workloads: list[str], targets: dict[str, str]) -> list[Cell]:
    lines = [f'models.m.source = "{source}"', "timing.samples = 0"]
    lines += [f"targets.{name} = {{ {keys} }}" for name, keys in targets.items()]
    lines += [f'{each}\nmodel = "m"' for each in workloads]
    (folder / "decodebench.toml").write_text("\n".join(lines))
    return decodebench.run(folder / "decodebench.toml", store=folder / "store").cells
