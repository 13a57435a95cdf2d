"""Blaming one op, and finding the first bad op in graphs that really run."""

import numpy as np
import pytest

from backends.locate.blame import blame
from decodebench.schema import Origin
from tests.onnx_graphs import loop_with_branch, write_onnx

INF, NAN = np.inf, np.nan
MIN = float(np.finfo(np.float32).min)

# op, inputs, output, dtype → whether a mask is the cause (None: healthy), and words of the detail
OPS = [
    ("MUL", [[-INF, 1], [0, 1]], [NAN, 1], np.float32, True, "computes 0 × −inf"),
    ("Sub", [[-INF], [-INF]], [NAN], np.float32, True, "computes −inf − −inf"),
    ("mul", [[MIN], [-2]], [INF], np.float32, True, "overflows float32 to +inf"),
    ("_softmax", [[[-INF, -INF], [0, -INF]]], [[NAN, NAN], [1, 0]], np.float16, True, "fully masked row"),
    ("BATCH_MATMUL", [[-INF, 1], [0, 1]], NAN, np.float32, True, "−inf"),
    ("addmm", [[-INF], [NAN]], [NAN], np.float32, False, "reads NaN"),
    ("mul", [[-INF, 3e30], [1, 3e30]], [-INF, INF], np.float32, False, "overflows"),
    ("add", [[-40000], [-40000]], [-INF], np.float16, False, "overflows float16 to −inf"),
    ("mm", [[300, 300], [-300, -300]], -INF, np.float16, False, "overflows float16 to −inf"),
    ("Div", [[-INF, 0], [1, 0]], [-INF, NAN], np.float32, False, "computes 0 / 0"),
    ("add", [[-65504], [-20]], [-INF], np.float16, None, ""),
    ("add", [[-INF], [3]], [-INF], np.float32, None, ""),
    ("full", [], [-INF], np.float32, None, ""),
    ("masked_fill", [[1, 2]], [1, -INF], np.float32, None, ""),
    ("log", [[0]], [-INF], np.float32, None, ""),
    ("empty_like", [[0]], [NAN], np.float32, None, ""),
]


@pytest.mark.parametrize(("op", "inputs", "output", "dtype", "mask", "words"), OPS)
def test_blame(op, inputs, output, dtype, mask, words):
    verdict = blame(op, [np.array(value, dtype) for value in inputs], [np.array(output, dtype)])
    assert (verdict and verdict["mask"]) is mask
    assert verdict is None or words in verdict["detail"]
    assert verdict is None or verdict["made_nan"] is bool(np.isnan(output).any())


@pytest.mark.parametrize(
    ("stored", "made_nan"),
    [
        ({"detail": "computes 0 × −inf"}, True),
        ({"detail": "overflows float16 to −inf"}, False),
        ({"detail": "reads +inf from an input or a weight"}, None),
        ({"detail": "overflows float16 to +inf", "made_nan": True}, True),
    ],
)
def test_only_an_origin_stored_without_made_nan_gets_it_from_its_detail(stored, made_nan):
    assert Origin(op="MUL", place="op 0", mask=True, **stored).made_nan is made_nan


def test_cast_to_fp16_may_lose_a_fill_but_not_an_activation():
    lost = [np.array([-INF], np.float16)]
    assert blame("_to_copy", [np.array([-1e9], np.float32)], lost) is None
    assert blame("_to_copy", [np.array([-81234], np.float32)], lost)["mask"] is False


@pytest.fixture(scope="module")
def in_tflite(workers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tflite")
    names = ["forced_inf", "forced_min", "carried_mask", "nan_then_bad_index", "select_softmax", "nan_weights"]
    workers("tensorflow")("tflite_graphs.py:build", folder=str(folder), names=[*names, "overflow"])

    def locate(name, n, x=None, signature=None):
        inputs = {"x": np.arange(8, dtype=np.float32)[None] if x is None else x, "n": np.array([n], np.int32)}
        path = str(folder / f"{name}.tflite")
        return workers("litert")(
            "locating.py:locate", model_format="tflite", path=path, inputs=inputs, signature=signature
        )

    return locate


@pytest.mark.parametrize("step", [0, 2, 4])
@pytest.mark.slow
def test_tflite_fault_is_found_in_its_iteration_though_only_tokens_come_out(step, in_tflite):
    found = in_tflite("forced_inf", step)
    assert (found["op"], found["mask"], found["detail"], found["iteration"]) == ("MUL", True, "computes 0 × −inf", step)
    assert not found["place"].startswith("subgraph 0,")


@pytest.mark.parametrize(
    ("name", "n"), [("forced_inf", 9), ("forced_min", 2), ("carried_mask", 1), ("select_softmax", 3)]
)
def test_tflite_branch_not_taken_and_intended_masks_are_healthy(name, n, in_tflite):
    assert in_tflite(name, n) is None


def test_tflite_state_is_carried_between_iterations(in_tflite):
    assert in_tflite("carried_mask", 3)["iteration"] == 1


def test_tflite_fully_masked_softmax(in_tflite):
    found = in_tflite("select_softmax", -1)
    assert (found["op"], found["mask"], found["iteration"]) == ("SOFTMAX", True, None)


@pytest.mark.parametrize(("name", "op"), [("nan_weights", "FULLY_CONNECTED"), ("overflow", "EXP")])
def test_tflite_fault_without_a_mask(name, op, in_tflite):
    found = in_tflite(name, 0)
    assert (found["op"], found["mask"]) == (op, False)


def test_tflite_failure_after_the_nan_does_not_hide_it_and_alone_is_no_pass(in_tflite):
    assert in_tflite("nan_then_bad_index", 1)["op"] == "MUL"
    assert "out of bounds" in in_tflite("nan_then_bad_index", 1, x=np.full((1, 8), 5, np.float32))["raised"]


def test_tflite_unknown_signature_is_refused(in_tflite):
    assert "serving_default" in in_tflite("overflow", 0, signature="other")["raised"]


@pytest.fixture
def in_onnx(workers, tmp_path):
    def locate(*graph, n=0, **options):
        row = np.array([[True] * 4, [False] * 4])
        inputs = {"x": np.arange(8, dtype=np.float32).reshape(2, 4), "a": row, "b": np.eye(2, 4, dtype=bool)}
        path = str(write_onnx(tmp_path, *graph, **options))
        return workers("onnxruntime")(
            "locating.py:locate", model_format="onnx", path=path, inputs={**inputs, "n": np.array(n)}
        )

    return locate


@pytest.mark.parametrize("external", [False, True])
def test_onnx_fault_is_found_in_its_branch_and_iteration(external, in_onnx):
    assert in_onnx(loop_with_branch("ninf"), output="int64[2] y", n=3, external=external) == {
        "op": "Mul",
        "place": "node 2, body, node 2, then_branch, node 1",
        "mask": True,
        "detail": "computes 0 × −inf",
        "made_nan": True,
        "iteration": 3,
    }


@pytest.mark.parametrize(("fill", "n"), [("ninf", 9), ("lowest", 3)])
def test_onnx_branch_not_taken_and_finite_fill_are_healthy(fill, n, in_onnx):
    assert in_onnx(loop_with_branch(fill), output="int64[2] y", n=n) is None


def test_onnx_softmax_is_bad_only_where_a_row_is_fully_masked(in_onnx):
    assert in_onnx("m = Where(b, ninf, x) y = Softmax(m)") is None
    found = in_onnx("m = Where(a, ninf, x) y = Softmax(m)")
    assert (found["op"], found["mask"]) == ("Softmax", True)


def test_onnx_overflow_is_not_blamed_on_a_mask_nearby(in_onnx):
    found = in_onnx("m = Where(b, ninf, x) y = Mul(m, huge)", "float huge = {3e38}")
    assert (found["op"], found["mask"]) == ("Mul", False)


def test_onnx_failure_is_no_pass(in_onnx):
    assert "Gather failed" in in_onnx("y = Gather(x, n)", output="float[4] y", n=7)["raised"]
