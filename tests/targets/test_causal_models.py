"""Decoder-only models besides OPT: grouped keys, rotary positions, sliding windows, and no BOS or pad token."""

import json

import pytest

from decodebench.errors import UsageError
from decodebench.families.causal import Causal
from decodebench.families.checkpoints import Checkpoint
from decodebench.schema.spelling import spell
from decodebench.targets import tflite

# The beams and the padding put gaps in the cache, and the output is three times as long as a sliding window.
WORKLOAD = 'prompts = ["The harbour", "A é"], batch_size = 2, generate = { max_new_tokens = 12, num_beams = 3 }'


def suite(causal, *names, workload=WORKLOAD):
    lines = (f'models.{n}.source = "{causal / n}"\nworkloads.{n} = {{ model = "{n}", {workload} }}\n' for n in names)
    return "timing.samples = 0\n" + "".join(lines)


def assert_exact(cells):
    assert {key: (cell.status, cell.token_accuracy, cell.checks["scores"]) for key, cell in cells.items()} == (
        dict.fromkeys(cells, ("pass", 1, "passed"))
    )


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("model", ["gemma", "qwen", "phi"])
def test_each_architecture_decodes_as_the_reference_does(project, causal, model):
    assert_exact(project.run(suite(causal, model), targets=["torch-cpu", "onnxruntime"]))


@pytest.mark.slow
def test_tflite_takes_a_sliding_window_and_a_lone_head_of_keys(project, causal):
    assert_exact(project.run(suite(causal, "gemma"), targets=["tflite-x86"]))


def test_an_architecture_that_cannot_be_taken_skips_the_cell_and_says_why(project, causal):
    cells = project.run(suite(causal, "mamba", "mpt"), targets=["onnxruntime", "tensorflow", "whisper-cpp"])
    assert {cell.status for cell in cells.values()} == {"skipped"}
    assert "it has layers with linear_attention" in cells["mamba", "onnxruntime"].reason
    assert "where in the cache a token lies" in cells["mpt", "onnxruntime"].reason
    assert cells["mpt", "tensorflow"].reason == "tensorflow has no mpt model"


def test_sentence_pieces_are_spelled_as_text(causal):
    for name in ("gemma", "qwen"):
        family = Causal(Checkpoint(name, causal / name))
        tokens = family.tokenizer.encode("é 雪\n", add_special_tokens=False)
        assert spell(tokens, family.pieces(set(tokens))) == "é 雪\n"


def test_an_empty_prompt_needs_a_bos_token(project, causal):
    with pytest.raises(UsageError, match="no BOS token"):
        project.run(suite(causal, "qwen", workload='prompts = [""]'))


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "t5", "is_encoder_decoder": True},
        {"model_type": "bert", "architectures": ["BertForMaskedLM"]},
        {"model_type": "own", "auto_map": {"AutoModelForCausalLM": "own.Model"}},
    ],
)
def test_other_models_are_refused(project, config):
    (project.folder / "odd").mkdir()
    (project.folder / "odd/config.json").write_text(json.dumps(config))
    (project.folder / "odd/model.safetensors").touch()
    with pytest.raises(UsageError, match=f"is a {config['model_type']} model; use Whisper, or a decoder-only"):
        project.run(suite(project.folder, "odd"))


def test_weights_too_large_for_a_whole_graph_are_refused_before_the_export(project, monkeypatch):
    monkeypatch.setattr(tflite, "LARGEST_GRAPH", 1000)
    text = 'workloads.a = { model = "opt", prompts = ["a"] }\n'
    cell = project.run(text + 'targets.whole = { backend = "tflite-x86", graph = "generate" }')["a", "whole"]
    assert cell.status == "skipped" and "holds 2 at most" in cell.reason
