"""`decodebench scan` on small graphs with planted hazards, and on healthy ones."""

import json
import random
import subprocess
import sys

import numpy as np
import onnx
import pytest

from decodebench.scan import UnreadableModel, scan_file
from tests.onnx_graphs import loop_with_branch, write_onnx

ROW = "float[2,4] rows = {0, -inf, 0, 0, -inf, -inf, -inf, -inf}"
CAUSAL = "float[2,4] rows = {0, -inf, -inf, -inf, 0, 0, -inf, -inf}"
SIDES = "bool[4] left = {1, 0, 0, 0}, bool[4] right = {0, 0, 0, 1}"
SCALES = "float fine = {0.1}, float coarse = {4e6}, uint8 top = {255}"

ONNX_HAZARDS = {
    "input times inf": ("y = Mul(x, ninf)", "", "Mul", "infinite-product"),
    "through a reshape and a slice": (
        "m = Where(a, ninf, x) t = Transpose(m) u = Transpose(t) w = Cast<to = 1>(b) y = Mul(u, w)",
        "",
        "Mul",
        "infinite-product",
    ),
    "log of a mask": ("w = Cast<to = 1>(a) m = Log(w) y = Mul(m, w)", "", "Mul", "infinite-product"),
    "matrix product": ("m = Where(a, ninf, x) t = Transpose(x) y = MatMul(m, t)", "", "MatMul", "infinite-product"),
    "minimum in a product": ("m = Where(a, lowest, x) t = Transpose(x) y = MatMul(m, t)", "", "MatMul", "overflow"),
    "guard the wrong way round": (
        "m = Where(a, ninf, x) t = IsInf(m) c = Where(t, m, zero) y = Mul(c, x)",
        "",
        "Mul",
        "infinite-product",
    ),
    "inf minus inf": ("m = Where(a, ninf, x) y = Sub(m, m)", "", "Sub", "infinite-difference"),
    "two minima": ("m = Where(a, lowest, zero) k = Where(b, lowest, x) y = Add(m, k)", "", "Add", "overflow"),
    "two multiplied minima": (
        "w = Sub(one, x) m = Mul(w, lowest) k = Add(x, m) y = Add(k, m)",
        "",
        "Add",
        "overflow",
    ),
    "cast to fp16": ("m = Where(a, billion, x) h = Cast<to = 10>(m) y = Cast<to = 1>(h)", "", "Cast", "narrowing-cast"),
    "cast to bf16": ("m = Where(a, lowest, x) h = Cast<to = 16>(m) y = Cast<to = 1>(h)", "", "Cast", "narrowing-cast"),
    "clipped by a range": (
        "m = Where(a, billion, x) q = QuantizeLinear(m, fine, top) y = DequantizeLinear(q, fine, top)",
        SCALES,
        "QuantizeLinear",
        "quantisation-range",
    ),
    "stretched range": (
        "m = Where(a, billion, x) q = QuantizeLinear(m, coarse, top) y = DequantizeLinear(q, coarse, top)",
        SCALES,
        "QuantizeLinear",
        "quantisation-range",
    ),
    "dynamic range": (
        "m = Where(a, billion, x) q, s, z = DynamicQuantizeLinear(m) y = DequantizeLinear(q, s, z)",
        "",
        "DynamicQuantizeLinear",
        "quantisation-range",
    ),
    "fully masked row": ("m = Add(x, rows) y = Softmax(m)", ROW, "Softmax", "masked-softmax"),
    "fully masked column": ("m = Add(x, rows) y = Softmax<axis = 0>(m)", CAUSAL, "Softmax", "masked-softmax"),
    "softmax by hand": (
        "m = Add(x, rows) top = ReduceMax(m, last) y = Sub(m, top)",
        f"{ROW}, int64[1] last = {{1}}",
        "Sub",
        "infinite-difference",
    ),
    "nan weight": ("y = Add(x, broken)", "float[4] broken = {0, nan, 0, 0}", "Add", "nan-constant"),
}
ONNX_HEALTHY = {
    "select and softmax": ("m = Where(a, ninf, x) y = Softmax(m)", ""),
    "causal constant": ("m = Add(x, rows) y = Softmax(m)", CAUSAL),
    "additive minimum": ("m = Where(a, zero, lowest) s = Add(x, m) p = Softmax(s) y = Mul(p, x)", ""),
    "inf plus inf": ("m = Where(a, ninf, x) k = Where(b, ninf, zero) y = Add(m, k)", ""),
    "temperature": ("m = Where(a, ninf, x) y = Mul(m, warmth)", "float warmth = {1.4}"),
    "replaced if infinite": ("m = Where(a, ninf, x) t = IsInf(m) c = Where(t, zero, m) y = Mul(c, x)", ""),
    "kept if above a limit": ("m = Where(a, ninf, x) t = Greater(m, billion) c = Where(t, m, zero) y = Mul(c, x)", ""),
    "clamped first": ("m = Where(a, ninf, x) c = Clip(m, billion) y = Mul(c, x)", ""),
    "inf cast to fp16": ("m = Where(a, ninf, x) h = Cast<to = 10>(m) y = Cast<to = 1>(h)", ""),
    "minima at different places": ("m = Where(left, lowest, zero) k = Where(right, lowest, x) y = Add(m, k)", SIDES),
    "zero at another place": ("m = Where(left, ninf, x) w = Where(right, zero, one) y = Mul(m, w)", SIDES),
    "plain quantisation": ("q = QuantizeLinear(x, fine, top) y = DequantizeLinear(q, fine, top)", SCALES),
}
TFLITE_HAZARDS = {
    "forced_inf": ("MUL", "infinite-product"),
    "carried_mask": ("MUL", "infinite-product"),
    "same_token_twice": ("MUL", "infinite-product"),
    "two_minima": ("ADD", "overflow"),
    "nan_weights": ("FULLY_CONNECTED", "nan-constant"),
    "int8_mask": ("ADD", "quantisation-range"),
}
TFLITE_HEALTHY = ["forced_min", "minimum_twice", "different_tokens", "select_softmax", "clamped", "int8_plain"]


@pytest.fixture(scope="module")
def tflite(workers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tflite")
    workers("tensorflow")("tflite_graphs.py:build", folder=str(folder), names=[*TFLITE_HAZARDS, *TFLITE_HEALTHY])
    return lambda name: folder / f"{name}.tflite"


def found(path):
    return [(hazard.op, hazard.kind) for hazard in scan_file(path).hazards]


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "decodebench", "scan", *map(str, arguments)], capture_output=True, text=True
    )


@pytest.mark.parametrize("case", ONNX_HAZARDS)
def test_onnx_hazard_is_reported_once_at_its_op(case, tmp_path):
    nodes, constants, op, kind = ONNX_HAZARDS[case]
    assert found(write_onnx(tmp_path, nodes, constants, "float[2,?] y")) == [(op, kind)]


@pytest.mark.parametrize("case", ONNX_HEALTHY)
def test_safe_onnx_mask_is_no_hazard(case, tmp_path):
    assert found(write_onnx(tmp_path, *ONNX_HEALTHY[case])) == []


@pytest.mark.parametrize("external", [False, True])
def test_outer_constant_is_followed_into_a_branch_in_a_loop(external, tmp_path):
    (hazard,) = scan_file(write_onnx(tmp_path, loop_with_branch("ninf"), "", "int64[2] y", external)).hazards
    assert (hazard.op, hazard.place) == ("Mul", "node 2, body, node 2, then_branch, node 1")
    assert found(write_onnx(tmp_path, loop_with_branch("lowest"), "", "int64[2] y")) == []


def test_minimum_added_in_every_iteration_overflows(tmp_path):
    nodes = """
        m = Where(a, lowest, zero)
        y = Loop<body = step (int64 i, bool going, float[2,4] before) => (bool still, float[2,4] after) {
            still = Identity(going)
            after = Add(before, m)
        }>(n, , x)
    """
    (hazard,) = scan_file(write_onnx(tmp_path, nodes)).hazards
    assert (hazard.kind, hazard.origin) == ("overflow", "Where at node 0")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("odd", "kinds"), [(0.5, []), (-np.inf, ["infinite-product"]), (np.nan, ["nan-constant"])])
def test_one_odd_number_among_many_weights(dtype, odd, kinds, tmp_path):
    path = write_onnx(tmp_path, "w = Cast<to = 1>(weights) y = MatMul(x, w)", output="float[2,?] y")
    weights = np.random.default_rng(0).normal(size=(4, 300_000)).astype(dtype)
    weights[3, -7] = odd
    model = onnx.load(path)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(model, path)
    assert [kind for _, kind in found(path)] == kinds


def test_what_depends_on_inputs_or_unknown_ops_is_a_caution(tmp_path):
    scan = scan_file(write_onnx(tmp_path, "m = Where(a, ninf, x) v = vendor.Secret(m) y = Softmax(v)"))
    assert scan.hazards == []
    assert [caution.kind for caution in scan.cautions] == ["not-followed", "maybe-masked-softmax"]


@pytest.mark.parametrize("name", TFLITE_HAZARDS)
def test_tflite_hazard_is_reported_at_its_op(name, tflite):
    assert found(tflite(name)) == [TFLITE_HAZARDS[name]]


@pytest.mark.parametrize("name", TFLITE_HEALTHY)
def test_safe_tflite_mask_is_no_hazard(name, tflite):
    assert found(tflite(name)) == []


def test_no_truncated_file_passes(tflite, tmp_path):
    whole_onnx = write_onnx(tmp_path, loop_with_branch("ninf"), "", "int64[2] y")
    for whole in (tflite("forced_inf"), whole_onnx):
        contents, cut = whole.read_bytes(), tmp_path / f"cut{whole.suffix}"
        for length in [0, 5, 9, *random.Random(0).sample(range(len(contents) - 32), 40)]:
            cut.write_bytes(contents[:length])
            with pytest.raises(UnreadableModel):
                scan_file(cut)


def test_external_data_must_be_whole(tmp_path):
    path, data = write_onnx(tmp_path, "y = Add(x, one)", external=True), tmp_path / "model.data"
    data.write_bytes(data.read_bytes()[:-2])
    with pytest.raises(UnreadableModel, match=r"model\.data is truncated"):
        scan_file(path)
    data.unlink()
    with pytest.raises(UnreadableModel, match=r"model\.data is missing"):
        scan_file(path)


def test_command_exits_1_with_one_json_document(tflite):
    result = command(tflite("forced_inf"), "--json")
    (hazard,) = json.loads(result.stdout)["hazards"]
    assert (result.returncode, hazard["op"]) == (1, "MUL")
    assert "0 × −inf" in hazard["message"]


def test_command_exits_0_on_a_clean_file_and_2_on_another_format(tflite, tmp_path):
    assert command(tflite("forced_min")).returncode == 0
    (tmp_path / "notes.txt").write_text("not a model")
    result = command(tmp_path / "notes.txt")
    assert result.returncode == 2
    assert "neither a TFLite nor an ONNX model" in " ".join(result.stderr.split())


def test_names_from_the_file_are_shown_as_text(tmp_path):
    path = write_onnx(tmp_path, "y = Mul(x, ninf)")
    model = onnx.load(path)
    model.graph.node[0].name = "[/bold]\x1b[2J"
    onnx.save(model, path)
    result = command(path)
    assert result.returncode == 1
    assert "[/bold]" in result.stdout
    assert "\x1b" not in result.stdout
