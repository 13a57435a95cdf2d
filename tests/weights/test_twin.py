"""The twin takes a file's weights, each of which must be the checkpoint's."""

import json
import shutil

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import decodebench
from decodebench.families import seeded
from tests.judge.planting import roots, target, workload

pytestmark = pytest.mark.runtimes

PROMPTS = [[2, *np.random.default_rng(seed).integers(3, 32, 6).tolist()] for seed in range(8)]
OPTIONS = {"max_new_tokens": 16, "min_new_tokens": 16}
DOWN, NORM = "model.layers.1.mlp.down_proj.weight", "model.layers.0.input_layernorm.weight"


@pytest.fixture(scope="module")
def llama():
    return seeded.build("seeded:llama")


def write_gguf(path, llama, spoil=lambda weights: {}):
    """In Q4_0, with queries and keys interleaved as llama.cpp's converter has them. Returns what it holds."""
    weights, writer, held = load_file(llama / "model.safetensors"), gguf.GGUFWriter(path, "llama"), {}
    for name, values in (weights | spoil(weights)).items():
        kind = gguf.GGMLQuantizationType.Q4_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        held[name] = gguf.dequantize(gguf.quantize(values, kind), kind)
        if "q_proj" in name or "k_proj" in name:
            values = values.reshape(-1, 2, 4, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(name.replace("model.layers", "blk"), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    return held


@pytest.fixture(scope="module")
def records(llama, tmp_path_factory):
    """What the model gives with those weights, without and with a slight penalty."""
    folder = tmp_path_factory.mktemp("twin")
    shutil.copytree(llama, folder / "rounded")
    save_file(write_gguf(folder / "model.gguf", llama), folder / "rounded/model.safetensors", {"format": "pt"})
    asked, found = [{"prompt": each, "tokens": [3]} for each in PROMPTS], {}
    for penalty in (1.0, 1.1):
        items = decodebench.verify(folder / "rounded", asked, repetition_penalty=penalty, **OPTIONS).items
        found[penalty] = [
            {"prompt": own, "tokens": item.reference_tokens} for own, item in zip(PROMPTS, items, strict=True)
        ]
    return found


def verified(llama, records, file):
    return decodebench.verify(llama, records, precision="q4_0", weights=file, **OPTIONS)


def test_the_verdict_is_against_the_files_weights_and_the_cost_against_the_checkpoints(llama, records, tmp_path):
    write_gguf(tmp_path / "model.gguf", llama)
    cell = verified(llama, records[1.0], tmp_path / "model.gguf")
    assert (cell.status, cell.checks["weights"]) == ("pass", "passed")
    assert (cell.twin.weights.read, cell.twin.weights.unread, cell.twin.regret.top1) == (16, 0, 1)
    assert cell.regret.top1 < 0.95 and cell.token_accuracy < 1


def test_a_slight_penalty_shows_at_four_bits(llama, records, tmp_path):
    write_gguf(tmp_path / "model.gguf", llama)
    cell = verified(llama, records[1.1], tmp_path / "model.gguf")
    assert cell.status == "fail" and {each.evidence["rival"] for each in cell.findings} == {"penalty"}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        (DOWN, lambda values: values * 1.5),
        (DOWN, lambda values: values * 0),
        (DOWN, lambda values: np.random.default_rng(5).normal(0, 0.2, values.shape).astype("f")),
        (DOWN, lambda values: values * np.linspace(0.5, 2, len(values), dtype="f")[:, None]),
        (NORM, lambda values: values * 1.2),
    ],
    ids=["scaled", "zeroed", "other", "rows", "norm"],
)
def test_a_weight_that_is_not_the_checkpoints_is_named_though_the_tokens_are_right(
    llama, records, tmp_path, name, change
):
    write_gguf(tmp_path / "model.gguf", llama, lambda weights: {name: change(weights[name])})
    cell = verified(llama, records[1.0], tmp_path / "model.gguf")
    assert roots(cell) == {"weight-mismatch"}
    assert [each.evidence["tensors"] for each in cell.findings if each.follows is None] == [[name]]


def test_a_file_that_cannot_be_read_leaves_the_checkpoint_as_it_is_usually_rounded(llama, records, tmp_path):
    (tmp_path / "model.gguf").write_bytes(b"nothing")
    cell = verified(llama, records[1.0], tmp_path / "model.gguf")
    assert (cell.status, cell.twin.weights, len(cell.notes)) == ("pass", None, 1)
    assert cell.twin.regret.top1 > cell.regret.top1


def test_a_file_that_is_finer_than_the_precision_is_rounded_as_it_loads(llama, records):
    cell = verified(llama, records[1.0], llama / "model.safetensors")
    assert (cell.status, cell.checks["weights"]) == ("pass", "passed")
    assert cell.twin.regret.top1 > cell.regret.top1


@pytest.mark.parametrize("backend", ["onnxruntime", "tflite-x86"])
def test_our_own_exports_are_read(shared_project, backend):
    suite = workload("w") + f'[targets.t]\nbackend = "{backend}"\nprecision = "int8"\n[timing]\nsamples = 0\n'
    cell = shared_project.run(suite)["w", "t"]
    assert (cell.status, cell.twin.weights.unread, cell.twin.weights.wrong) == ("pass", 0, [])


@pytest.mark.parametrize(("fault", "status"), [("norm-overflows", "fail"), ("none", "pass")])
def test_a_norm_whose_squares_overflow_is_named_or_warned_of(project, fault, status):
    shutil.copytree(project.models / "opt", folder := project.folder / "large")
    weights = load_file(folder / "model.safetensors")
    name = next(each for each in weights if each.endswith("layers.0.fc2.bias"))
    weights[name] = weights[name] + 400 * np.random.default_rng(0).normal(size=weights[name].shape).astype("f")
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    suite = f'models.large.source = "{folder}"\n' + workload("w").replace('"opt"', '"large"')
    cell = project.run(suite + target(fault, precision="fp16"))["w", fault]
    assert cell.status == status and any("layer_norm" in note for note in cell.notes)
    named = [(each.evidence["rival"], each.op, "layer_norm" in each.stage) for each in cell.findings if each.fails]
    assert set(named) == ({("overflow", "LayerNorm's square", True)} if status == "fail" else set())


def test_another_rotary_base_is_named(llama, tmp_path):
    shutil.copytree(llama, tmp_path / "other")
    config = json.loads((llama / "config.json").read_text()) | {"rope_theta": 1000.0}
    (tmp_path / "other/config.json").write_text(json.dumps(config))
    items = decodebench.verify(
        tmp_path / "other", [{"prompt": each, "tokens": [3]} for each in PROMPTS], **OPTIONS
    ).items
    records = [{"prompt": own, "tokens": item.reference_tokens} for own, item in zip(PROMPTS, items, strict=True)]
    findings = decodebench.verify(llama, records, **OPTIONS).findings
    assert {(each.evidence["rival"], each.evidence["size"]) for each in findings} == {("rotary-base", 0.1)}
