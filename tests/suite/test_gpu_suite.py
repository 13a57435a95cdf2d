"""The built-in suite `gpu`. Its workloads run here on the CPU."""

import sys

import pytest

import decodebench
from decodebench import environments
from decodebench.runner import exit_code
from decodebench.suite import load_suite
from decodebench.suite.target_keys import read_targets


def statuses_on_the_cpu(store, **choices):
    suite = load_suite("gpu", python=environments.ensure("torch").command[0])
    written = {name: {"backend": "torch-cpu", "precision": keys.precision} for name, keys in suite.targets.items()}
    suite = suite.model_copy(update={"targets": read_targets(written, "gpu")})
    cells = decodebench.run(suite, store=store, **choices).cells
    return {(cell.workload, cell.precision): (cell.status, cell.unobserved) for cell in cells}


def test_without_a_gpu_every_cell_is_skipped_and_the_run_is_no_success(tmp_path, stand_in_gpus, monkeypatch):
    stand_in_gpus(visible="")
    monkeypatch.setattr("decodebench.families.hub.download", lambda *arguments, **more: pytest.fail("asked the hub"))
    run = decodebench.run("gpu", store=tmp_path, python=sys.executable, jobs=1)
    assert {(cell.precision, cell.status) for cell in run.cells} == {
        (each, "skipped") for each in ("fp32", "fp16", "bf16")
    }
    assert exit_code(run) == 3


@pytest.mark.runtimes
@pytest.mark.slow
def test_the_seeded_llama_passes_with_a_static_cache(tmp_path):
    found = statuses_on_the_cpu(tmp_path, targets="cuda-bf16", workloads="llama-static")
    assert found == {("llama-static", "bf16"): ("pass", [])}


@pytest.mark.runtimes
@pytest.mark.slow
def test_every_workload_passes_in_every_precision(tmp_path):
    found = statuses_on_the_cpu(tmp_path)
    assert len(found) == 3 * len(load_suite("gpu").workloads)
    assert {place: result for place, result in found.items() if result != ("pass", [])} == {}
