"""The shipped example store shows each fault coming or going at the release where it really did."""

import gzip
import re

import pytest

from decodebench.store import Store
from decodebench.support.bundled import EXAMPLE

STORE = Store(EXAMPLE)
RUNS, PROBLEMS = STORE.runs()


def findings(workload, release):
    runs = (run for run in RUNS if run.revision.pins == [f"transformers=={release}"])
    cell = next(cell for run in runs for cell in run.cells if cell.workload == workload)
    assert cell.status in ("pass", "fail")
    assert cell.versions["transformers"] == release
    return [finding for finding in cell.findings if finding.fails]


@pytest.mark.parametrize(
    ("workload", "kind", "bad", "good"),
    [
        ("multi-eos-beam", "beam-exhausted", "4.31.0", "4.32.0"),
        ("multi-eos-sample", "beam-exhausted", "4.40.2", "4.41.0"),
        ("length-penalty", "beam-score", "4.32.0", "4.36.2"),
        ("forced-tokens", "mask-overflow", "4.44.2", "4.45.0"),
        ("fp16-padding", "mask-overflow", "4.51.3", "4.48.3"),
        ("double-scaling", "token-mismatch", "4.52.1", "4.51.3"),
        ("double-scaling", "token-mismatch", "4.52.1", "4.52.4"),
    ],
)
def test_a_fault_is_bracketed(workload, kind, bad, good):
    assert kind in [finding.kind for finding in findings(workload, bad)]
    assert kind not in [finding.kind for finding in findings(workload, good)]


def test_the_warning_about_embeddings_arrives_in_5_9():
    silent = ["gave no warning" in findings("embeds-penalty", release)[0].message for release in ("5.8.1", "5.9.0")]
    assert silent == [True, False]


def test_the_missed_prompt_ends_where_ids_are_passed():
    (run,) = (run for run in RUNS if run.label == "passing ids")
    assert findings("embeds-penalty", "5.27.1")[0].kind == "penalty-context"
    assert {cell.workload: cell.checks["penalties"] for cell in run.cells} == {
        "embeds-penalty": "passed",
        "embeds-ngram": "passed",
    }


@pytest.mark.parametrize("workload", ["whisper-forced", "opt-greedy"])
@pytest.mark.parametrize(
    ("target", "package"),
    [
        ("torch-cpu", "transformers"),
        ("tensorflow", "transformers"),
        ("onnxruntime", "onnxruntime"),
        ("tflite-x86", "ai-edge-litert"),
        ("tflite-arm", "ai-edge-litert"),
    ],
)
def test_each_backend_has_both_models_on_six_releases(workload, target, package):
    cells = [cell for run in RUNS for cell in run.cells if (cell.workload, cell.target) == (workload, target)]
    assert all(cell.status in ("pass", "fail") and not (cell.latency and cell.latency.busy) for cell in cells)
    assert len({cell.versions[package] for cell in cells}) >= 6


def test_llama_cpp_keeps_the_system_prompt_from_build_7327():
    statuses = {run.label.split()[1]: run.cells[0].status for run in RUNS if run.suite.name == "chat.toml"}
    assert [build for build, status in statuses.items() if status == "fail"] == ["6191", "6999", "7126"]
    assert statuses["7327"] == "pass"


def test_it_is_whole_small_and_free_of_local_paths():
    assert not PROBLEMS
    assert len({run.label for run in RUNS if run.cells}) >= 12
    names = {
        name
        for run in RUNS
        for cell in run.cells
        for item in cell.items
        for name in item.traces + item.reference_traces
    }
    assert all(STORE.trace(name) for name in names)
    files = [path for path in STORE.folder.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 5e6
    for path in files:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert not re.search(rb"/(root|home|Users|tmp|opt|work)/", content), path.name
