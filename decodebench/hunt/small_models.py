"""What is hunted on without a suite: seeded models, random prompts, and clips of tones."""

import shutil
import wave
from pathlib import Path

import numpy as np

from ..families import seeded
from ..suite.file import Model, Suite, Workload
from ..support import cache

MODELS = ("opt", "whisper", "window", "longrope", "long-chat", "chat")
PROMPTS, PROMPT_LENGTH = 16, 8
LONG_PROMPTS, LONG_LENGTH = 4, seeded.ROTARY_CHANGE - 8  # past the window, and just short of the rotary change
ANY_MODEL = ["torch-cpu", "torch-cuda", "onnxruntime", "openvino", "tflite-x86"]  # the first two take longrope too
ENGINES = ["llama-cpp", "onnxruntime-genai"]  # they need a tokenizer
RATE = 16_000
CLIPS_S = {"a": 0.5, "b": 0.9, "c": 1.0, "d": 2.3}


def small_suite() -> Suite:
    folder, _ = cache.folder("small-models", cache.files_digest([Path(__file__), Path(seeded.__file__)]), _build)
    prompts = np.random.default_rng(0).integers(3, seeded.TOKENS, (PROMPTS, PROMPT_LENGTH)).tolist()
    long_prompts = np.random.default_rng(1).integers(3, seeded.TOKENS, (LONG_PROMPTS, LONG_LENGTH)).tolist()
    return Suite(
        models={name: Model(source=name) for name in MODELS},
        workloads={
            "opt": Workload(model="opt", prompts=prompts),
            "whisper": Workload(model="whisper", inputs="clips"),
            "window": Workload(model="window", prompts=long_prompts, targets=ANY_MODEL),
            "longrope": Workload(model="longrope", prompts=long_prompts, targets=ANY_MODEL[:2]),
            "long-chat": Workload(model="long-chat", prompts=long_prompts, targets=ENGINES),
            "chat": Workload(model="chat", prompts=prompts, targets=ENGINES),
        },
        file=folder / "small.toml",
        built_in=True,
    )


def _build(folder: Path) -> None:
    for name in MODELS:  # as plain folders, which are copied along with a fault's script
        shutil.copytree(
            seeded.build(f"seeded:{name.removeprefix('long-')}"),
            folder / name,
            ignore=shutil.ignore_patterns(cache.MANIFEST),
        )
    (folder / "clips").mkdir()
    for seed, (name, seconds) in enumerate(CLIPS_S.items()):
        _save_tones(folder / "clips" / f"{name}.wav", seconds, seed)


def _save_tones(path: Path, seconds: float, seed: int) -> None:
    """Writes a WAV file of tones whose pitch changes every tenth of a second."""
    pitches = np.random.default_rng(seed).uniform(100, 4000, round(seconds * 10)).repeat(RATE // 10)
    samples = 8000 * np.sin(2 * np.pi * pitches.cumsum() / RATE)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
