"""Each way of storing integers gives the weights back, within half a step."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from decodebench import weights
from decodebench.weights.onnx_file import read_onnx

CODES = np.random.default_rng(0).integers(0, 16, (6, 64)).astype(np.uint8)
SCALES = np.random.default_rng(1).uniform(0.1, 1, (6, 2)).astype("f")


def read(tmp_path, node, **constants):
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    onnx.save(helper.make_model(helper.make_graph([node], "g", [], [output], tensors)), tmp_path / "model.onnx")
    (weight,) = read_onnx(tmp_path / "model.onnx")
    return weight


@pytest.mark.parametrize("zeros", [None, [[3, 9]] * 6])
def test_blocks_of_four_bits(tmp_path, zeros):
    def packed(codes):
        return (codes[:, ::2] | codes[:, 1::2] << 4).astype(np.uint8)

    given = {"b": packed(CODES).reshape(6, 2, 16), "s": SCALES.ravel()}
    given |= {"z": packed(np.array(zeros)).ravel()} if zeros else {}
    node = helper.make_node("MatMulNBits", ["x", *given], ["y"], domain="com.microsoft", K=64, N=6, block_size=32)
    expected = (CODES - np.repeat(zeros or [[8, 8]], 32, 1).astype("f")) * SCALES.repeat(32, 1)
    assert np.allclose(read(tmp_path, node, **given).values, expected)


def test_a_scale_for_each_row(tmp_path):
    node = helper.make_node("DequantizeLinear", ["w", "s", "z"], ["y"], axis=0)
    weight = read(tmp_path, node, w=CODES, s=SCALES[:, 0].copy(), z=np.full(6, 7, np.uint8))
    assert np.allclose(weight.values, (CODES - 7.0) * SCALES[:, :1])


@pytest.mark.parametrize("name", ["a.gguf", "a.onnx", "a.tflite", "a.safetensors", "model.bin"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x07not a model, whatever its name")
    with pytest.raises(weights.UnreadableWeights, match=name):
        weights.widened(weights.weight_files([tmp_path]))
