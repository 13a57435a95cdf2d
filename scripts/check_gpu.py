"""Does the PyTorch worker decode on this GPU as it does on the CPU?

    python scripts/check_gpu.py [--device cpu]

Needs no network, and only torch, transformers and NumPy. Tiny seeded Whisper and OPT decode in fp32, fp16 and bf16,
greedily and with beams. fp32 on the CPU then replays their tokens. Prints findings and times, and exits with 1 if there
is a finding.
"""

import argparse
import importlib
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
frames = importlib.import_module("backends.frames")

# For one token's regret, and for the error in a step's scores. They are those of decodebench/suite/tolerances.py.
TOLERANCES = {"fp32": (0.001, 0.005), "fp16": (0.1, 0.6), "bf16": (1.0, 4.0)}
NEW_TOKENS, SAMPLES = 12, 3


@contextmanager
def worker() -> Iterator[Any]:
    """A function that sends the worker one message."""
    command = [sys.executable, str(ROOT / "backends/launch.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        frames.read(process.stdout)

        def call(op: str, **arguments: Any) -> Any:
            frames.write(process.stdin, {"op": op, **arguments})
            reply = frames.read(process.stdout)
            if "failure" in reply:
                sys.exit(f"{op}: {reply['message']}")
            return reply["result"]

        call("prepare", adapter="adapters.reference:Reference")  # the PyTorch adapter, which can also replay
        yield call


def request_for(family: str, model: Any, beams: int) -> dict[str, Any]:
    own, generate = model.generation_config, dict[str, Any](max_new_tokens=NEW_TOKENS, num_beams=beams)
    options = generate | {"eos_token_id": [own.eos_token_id], "pad_token_id": own.pad_token_id}
    if family == "opt":
        return {"family": family, "prompts": [[2, 40, 41, 42], [2, 90]], "options": options, "generate": generate}
    prefix = [own.decoder_start_token_id, own.lang_to_id["<|en|>"], own.task_to_id["transcribe"]]
    shape = 2, model.config.num_mel_bins, 2 * model.config.max_source_positions
    return {
        "family": family,
        "prompts": [[*prefix, own.no_timestamps_token_id]] * 2,
        "options": options | {key: getattr(own, key) for key in ("suppress_tokens", "begin_suppress_tokens")},
        "generate": generate | {"language": "<|en|>", "task": "transcribe"},
        "features": np.random.default_rng(0).normal(size=shape).astype(np.float32),
    }


def findings_in(trace: dict[str, Any], alone: dict[str, Any], on_cpu: Any, precision: str) -> Iterator[str]:
    if trace["error"]:
        yield f"crash: {trace['error']}"
        return
    if any(stage["nan"] or stage["posinf"] for step in trace["steps"] for stage in step["stages"]):
        yield "non-finite scores"
    tokens, eos = trace["sequences"][0], alone["options"]["eos_token_id"][0]
    tokens = tokens[: tokens.index(eos) + 1] if eos in tokens else tokens
    (replay,) = on_cpu("replay", request=alone, outputs=[{"tokens": tokens, "prefix": None, "with_rows": True}])
    most_regret, most_error = TOLERANCES[precision]
    if (regret := max(np.inf if each is None else each for each in replay["regrets"])) > most_regret:
        yield f"token-mismatch: a regret of {regret:.3g}"
    expected, found = dict(replay["rows"][0]["top"]), next(each for each in trace["steps"] if each["index"] == 0)
    shifts = [score - expected[token] for token, score in found["rows"][0]["top"] if token in expected]
    if not shifts or np.ptp(shifts) > most_error:
        yield "score-mismatch at the first step"
    if precision == "fp32" and on_cpu("trace", request=alone)["items"][0]["sequences"][0][: len(tokens)] != tokens:
        yield "token-mismatch: not the CPU's tokens"


def check(on_device: Any, on_cpu: Any, request: dict[str, Any], precision: str) -> tuple[list[str], str]:
    """Its findings, and what it costs."""
    findings: list[str] = []
    for item, trace in enumerate(on_device("trace", request=request)["items"]):
        alone = request | {key: request[key][item : item + 1] for key in ("prompts", "features") if key in request}
        findings += findings_in(trace, alone, on_cpu, precision)
    if findings:
        return findings, ""
    times = [on_device("time", request=request) for _ in range(SAMPLES)]
    memory = times[-1]["peak_gpu_memory"]
    return [], f"{1e3 * median(each['total_s'] for each in times):.1f} ms" + (f", {memory:,} bytes" if memory else "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    device, failed = parser.parse_args().device, False
    tiny = runpy.run_path(str(ROOT / "tests/inside/tiny_models.py"))
    with tempfile.TemporaryDirectory() as scratch, worker() as on_device, worker() as on_cpu:
        for family in ("whisper", "opt"):
            model, folder = tiny[family](), f"{scratch}/{family}"
            model.save_pretrained(folder)
            settings = {"family": family, "folder": folder, "attention": None, "threads": 1}
            on_cpu("load", settings=settings | {"device": "cpu", "precision": "fp32"})
            for precision, beams in product(TOLERANCES, (1, 3)):
                place = on_device("load", settings=settings | {"device": device, "precision": precision})["device"]
                findings, cost = check(on_device, on_cpu, request_for(family, model, beams), precision)
                search = f"{beams} beams" if beams > 1 else "greedy"
                print(f"{family:8}{precision:5}{search:8} on {place}: {'; '.join(findings) or f'pass, {cost}'}")
                failed |= bool(findings)
    return failed


if __name__ == "__main__":
    sys.exit(main())
