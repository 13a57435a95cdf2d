"""Which products with weights the ONNX int8 export leaves in float."""

from collections import Counter

import onnx
import pytest

from decodebench.support import cache

SUITE = """
[workloads.speech]
model = "whisper"
inputs = "a.wav"
generate = { language = "en", max_new_tokens = 5 }

[workloads.text]
model = "opt"
prompts = ["A prompt"]
generate = { max_new_tokens = 5 }

[targets.int8]
backend = "onnxruntime"
precision = "int8"

[timing]
samples = 0
"""

# Shapes of weights as (inputs, outputs). Each tiny model has two blocks, in the encoder and the decoder alike.
ATTENTION, FC1, FC2 = (32, 32), (32, 64), (64, 32)
OPT_OUTPUT = (32, 260)


@pytest.fixture(scope="module")
def cells(shared_project):
    return shared_project.run(SUITE)


def graph_run_by(cell, file):
    paths = (cache.root() / "artifacts").glob(f"*/{file}")
    path = next(path for path in paths if cache.file_digest(path) == cell.artifacts[file])
    return onnx.load(path, load_external_data=False).graph


def weights(graph, op_type):
    """How many weights of each shape the ops of one type read."""
    shapes = {each.name: tuple(each.dims) for each in graph.initializer}
    return Counter(shapes[node.input[1]] for node in graph.node if node.op_type == op_type and node.input[1] in shapes)


def test_whispers_encoder_keeps_only_fc2_in_float(cells):
    graph = graph_run_by(cells["speech", "int8"], "encoder.onnx")
    assert weights(graph, "MatMul") == {FC2: 2}
    # Four for each block's attention, and two for each decoder block's cross-attention.
    assert weights(graph, "MatMulInteger") == {ATTENTION: 12, FC1: 2}


def test_whispers_decoder_keeps_fc2_and_its_tied_output_layer_in_float(cells):
    graph = graph_run_by(cells["speech", "int8"], "decoder.onnx")
    assert weights(graph, "MatMul") == {FC2: 2}
    assert [node.op_type for node in graph.node if "logits" in node.output] == ["MatMul"]
    assert weights(graph, "MatMulInteger") == {ATTENTION: 12, FC1: 2}


def test_opt_keeps_fc2_and_its_output_layer_in_float(cells):
    graph = graph_run_by(cells["text", "int8"], "decoder.onnx")
    assert weights(graph, "MatMul") == {FC2: 2, OPT_OUTPUT: 1}
    assert weights(graph, "MatMulInteger") == {ATTENTION: 8, FC1: 2}
