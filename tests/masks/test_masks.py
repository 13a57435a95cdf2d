"""The table of safe masks: its verdicts, and rows of it really converted and run."""

import json
import subprocess
import sys

import numpy as np
import pytest

from decodebench.environments import arm
from decodebench.errors import UsageError
from decodebench.masks import exit_code, run_masks
from decodebench.masks.cases import all_cases
from decodebench.masks.measure import measure_masks
from decodebench.masks.targets import select_targets
from decodebench.masks.verdict import outcome_of
from decodebench.scan import scan_file
from decodebench.store import Store
from decodebench.support import cache

CASES = {(case.name, case.fill, case.precision): case for case in all_cases()}
(PROBE,) = CASES["select", "-inf", "fp32"].probes
SCORES = PROBE.inputs["scores"]
EXACT = np.where(PROBE.banned, -np.inf, SCORES)
BEST = int(EXACT.argmax())


@pytest.mark.parametrize(
    ("scores", "token", "outcome"),
    [
        (EXACT, BEST, "safe"),
        (np.where(PROBE.banned, -1e4, SCORES), BEST, "safe"),
        (np.where(PROBE.banned, np.nan, SCORES), BEST, "nan"),
        (np.full_like(SCORES, -np.inf), BEST, "nan"),
        (EXACT, 2**31 - 1, "invalid-token"),
        (SCORES, int(SCORES.argmax()), "wrong-token"),
        (np.where(PROBE.banned, 5, SCORES), BEST, "leak"),
        (EXACT / 2, BEST, "distorted"),
    ],
)
def test_verdict(scores, token, outcome):
    assert outcome_of([PROBE], [{"scores": scores, "token": np.array([token])}])[0] == outcome


def test_a_graph_that_masks_nothing_is_never_safe():
    for case in CASES.values():
        inputs = [probe.inputs["scores"] for probe in case.probes]
        outcome, _ = outcome_of(case.probes, [{"scores": scores, "token": scores.argmax(-1)} for scores in inputs])
        assert outcome in ("wrong-token", "leak") or case.name.startswith("empty-row")


def outcomes(target, expected):
    results = measure_masks(select_targets([target]), [CASES[key] for key in expected], {})
    assert all(result.detail for result in results if result.outcome != "safe")
    return {(result.way, result.fill, result.precision): result.outcome for result in results}


EXPECTED = {
    "torch-cpu": {
        ("multiply", "-inf", "fp32"): "nan",
        ("scatter-twice", "-inf", "bf16"): "safe",
        ("empty-row", "min", "fp32"): "safe",
        ("empty-row", "min", "fp16"): "nan",
        ("select", "-1e9", "fp16"): "skipped",
    },
    "tensorflow": {("chained-masks", "-inf", "fp32"): "safe", ("multiply", "-1e9", "fp16"): "nan"},
    "onnxruntime": {("select", "-inf", "fp16"): "safe", ("add", "-1e9", "int8"): "wrong-token"},
    "tflite-x86:tflite-runtime": {("add", "min", "int8"): "crash", ("add", "min", "fp32"): "safe"},
}


@pytest.mark.parametrize("target", EXPECTED)
@pytest.mark.runtimes
def test_rows_are_measured_and_a_refusal_or_crash_costs_one_entry(target):
    assert outcomes(target, EXPECTED[target]) == EXPECTED[target]


@pytest.mark.runtimes
def test_chained_masks_are_nan_on_x86_and_are_stored_and_flagged_by_scan(tmp_path):
    arguments = ["masks", "-t", "tflite-x86", "-w", "chained-masks", "--store", tmp_path, "--label", "first", "--json"]
    done = subprocess.run([sys.executable, "-m", "decodebench", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    entries = json.loads(done.stdout)["masks"]
    unsafe = [entry for entry in entries if entry["outcome"] != "safe"]
    assert [(entry["target"], entry["fill"], entry["precision"], entry["outcome"]) for entry in unsafe] == [
        ("tflite-x86:litert", "-inf", "fp32", "nan"),
        ("tflite-x86:tflite-runtime", "-inf", "fp32", "nan"),
    ]
    assert [entry for entry in entries if entry["hazards"]] == unsafe
    assert {"transformers", "tensorflow", "ai-edge-litert"} <= set(unsafe[0]["versions"])
    assert [hazard.op for hazard in scan_file(cache.root() / unsafe[0]["file"]).hazards] == ["MUL"]
    (stored,), _ = Store(tmp_path).runs()
    assert (stored.label, [entry.model_dump() for entry in stored.masks]) == ("first", entries)


@pytest.mark.skipif(arm.obstacle() is not None and not arm.is_native(), reason="no aarch64 Python can be built here")
@pytest.mark.runtimes
@pytest.mark.slow
def test_chained_masks_give_an_invalid_token_on_arm():
    expected = {("chained-masks", "-inf", "fp32"): "invalid-token", ("chained-masks", "-inf clamped", "fp32"): "safe"}
    assert outcomes("tflite-arm:tflite-runtime", expected) == expected


def test_a_target_that_cannot_be_built_is_skipped_with_its_reason(tmp_path):
    run = run_masks(Store(tmp_path), ["tensorflow"], ["suppress"], ["transformers==5.27.1"])
    assert [(entry.outcome, "has no TensorFlow" in entry.detail) for entry in run.masks] == [("skipped", True)]
    assert exit_code(run, named_targets=True) == 3


@pytest.mark.parametrize(
    "arguments",
    [
        {"targets": ["phone"]},
        {"ways": ["guess"]},
        {"pins": ["no-such==1"]},
        {"targets": ["torch-cpu"], "ways": ["suppress"]},
    ],
)
def test_bad_usage_stores_nothing(arguments, tmp_path):
    with pytest.raises(UsageError):
        run_masks(Store(tmp_path), **arguments)
    assert Store(tmp_path).run_paths() == []


@pytest.mark.skipif(arm.obstacle() is not None and not arm.is_native(), reason="no aarch64 Python can be built here")
@pytest.mark.runtimes
def test_min_overflows_on_an_empty_row_where_tflite_really_computes_in_fp16():
    expected = {("empty-row", "min", "fp16"): "nan", ("empty-row", "-1e4", "fp16"): "safe"}
    assert outcomes("tflite-arm:forced-fp16", expected) == expected


@pytest.mark.skipif(arm.obstacle() is not None and not arm.is_native(), reason="no aarch64 Python can be built here")
@pytest.mark.runtimes
def test_an_op_that_xnnpack_lacks_is_seen_to_stay_in_fp32():
    cases = [CASES[way, "-1e4", "fp16"] for way in ("select", "add")]
    results = measure_masks(select_targets(["tflite-arm:forced-fp16"]), cases, {})
    assert [(each.outcome, each.stayed_in_fp32) for each in results] == [("safe", True), ("safe", False)]
