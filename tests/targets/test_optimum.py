"""Folders that optimum really exported, as a target's `artifact`."""

import shutil
from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper

from decodebench import environments
from decodebench.environments import requirements
from decodebench.environments.workers import Worker
from decodebench.support import cache

OPTIMUM = requirements.parse(["optimum-onnx[onnxruntime]==0.1.0", "transformers==4.57.6"])
TASKS = {"opt": "text-generation-with-past", "whisper": "automatic-speech-recognition-with-past"}
SUITE = """
[workloads.opt]
model = "opt"
batch_size = 2
prompts = ["The longer prompt", "Short"]
generate = { max_new_tokens = 5, num_beams = 2 }

[workloads.whisper]
model = "whisper"
inputs = "."
batch_size = 2
generate = { max_new_tokens = 5, num_beams = 2 }

[targets.shipped]
backend = "onnxruntime"
artifact = "shipped"
"""


@pytest.fixture(scope="module")
def exports(models):
    def build(out):
        with Worker(environments.ensure("torch", extra=OPTIMUM)) as worker:
            for family, task in TASKS.items():
                script = Path(__file__).parents[1] / "inside/optimum_export.py"
                worker.task(f"{script}:export", folder=str(models / family), out=str(out / family), task=task)

    return cache.folder("artifacts", "optimum-" + cache.digest(models.name, OPTIMUM), build)[0]


def run(project, exports, family, change=lambda folder: None):
    change(shutil.copytree(exports / family, project.folder / "shipped"))
    cells = project.run(SUITE)
    return cells.pop((family, "shipped")), *cells.values()


def without(*names):
    return lambda folder: [(folder / f"{name}.onnx").unlink() for name in names]


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("opt", without()),
        ("whisper", without()),
        ("whisper", without("decoder_model_merged")),
        ("whisper", without("decoder_model_merged", "decoder_with_past_model")),
    ],
    ids=["opt", "merged", "split", "no-cache"],
)
@pytest.mark.slow_after(2)
def test_every_layout_gives_the_references_tokens(project, exports, family, change):
    cell, of_other_family = run(project, exports, family, change)
    assert (cell.status, cell.reason, cell.findings, cell.token_accuracy) == ("pass", None, [], 1)
    assert cell.own_artifact and cell.artifacts
    assert of_other_family.status == "skipped"


def test_a_cut_file_fails_with_the_runtimes_message(project, exports):
    cell, _ = run(
        project,
        exports,
        "opt",
        lambda folder: (folder / "model.onnx").write_bytes((folder / "model.onnx").read_bytes()[:5000]),
    )
    assert (cell.status, cell.findings[0].kind) == ("fail", "crash")
    assert "INVALID_PROTOBUF" in cell.findings[0].message and str(project.folder) not in cell.findings[0].message


def test_an_unknown_layout_is_described(project, exports):
    cell, _ = run(project, exports, "opt", lambda folder: (folder / "model.onnx").rename(folder / "net.onnx"))
    assert cell.status == "error" and "Found: net.onnx. Accepted: model.onnx" in cell.reason


def test_a_nan_is_traced_to_its_op(project, exports):
    def spoil(folder):
        model = onnx.load(folder / "model.onnx")
        bias = next(each for each in model.graph.initializer if each.name.endswith("layers.1.fc2.bias"))
        bias.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(bias) * float("nan"), bias.name))
        onnx.save(model, folder / "model.onnx")

    finding = run(project, exports, "opt", spoil)[0].findings[0]
    assert (finding.kind, finding.step) == ("non-finite", 0)
    assert "layers.1/fc2" in finding.stage
