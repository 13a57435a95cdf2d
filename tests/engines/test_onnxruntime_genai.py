"""onnxruntime-genai's own builder and loop."""

import shutil
import sys
from pathlib import Path

import pytest

from decodebench import environments
from decodebench.environments.workers import Worker
from tests.engines.suites import GREEDY, cell_of, told
from tests.judge.planting import roots

PASS = ("pass", None, [])
ENDS = "eos_token_id = [7, 9, 23]"


def genai(project, *arguments, **keys):
    return cell_of(project, "onnxruntime-genai", *arguments, **keys)


@pytest.mark.parametrize(
    ("generate", "workload"),
    [
        (GREEDY, "batch_size = 2"),
        (f"{GREEDY}, {ENDS}, min_new_tokens = 3, repetition_penalty = 1.4", ""),
        (f"{GREEDY}, {ENDS}, num_beams = 3, num_return_sequences = 2", ""),
        ("do_sample = true, max_new_tokens = 8, temperature = 0.7, top_k = 8", ""),
    ],
    ids=["batch", "rules", "beams", "sampled"],
)
def test_its_loop_passes(shared_project, generate, workload):
    cell = genai(shared_project, generate, workload=workload)
    assert told(cell) == PASS and cell.checks["prompt"] == cell.checks["text"] == "passed"


def test_int4_is_held_to_the_weights_of_its_file(shared_project):
    cell = genai(shared_project, precision="int4", samples=1)
    assert told(cell) == PASS and cell.twin.weights.read > cell.twin.weights.unread
    assert cell.checks["scores"] == "passed" and cell.latency.first_token_s


@pytest.mark.parametrize(
    ("file", "old", "new", "found"),
    [
        ("chat_template.jinja", "assistant.", "user.", {"prompt-mismatch"}),
        ("genai_config.json", '"eos_token_id": 2', '"eos_token_id": 3', {"constraint-violated"}),
        ("genai_config.json", '"repetition_penalty": 1.0', '"repetition_penalty": 1.3', set()),
    ],
    ids=["another template", "another EOS", "a default of its own"],
)
@pytest.mark.slow_after(2)
def test_a_teams_folder_is_judged_as_it_is(project, genai_folder, file, old, new, found):
    path = Path(shutil.copytree(genai_folder, project.folder / "engine"), file)
    assert old in path.read_text()
    path.chmod(0o644)
    path.write_text(path.read_text().replace(old, new))
    cell = genai(project, artifact="engine")
    assert roots(cell) == found and cell.status == ("fail" if found else "pass")
    assert found or cell.in_force["repetition_penalty"].source == "runtime"


@pytest.mark.slow
def test_whisper_passes_with_its_own_features_and_what_it_lacks_is_skipped(project, speech):
    clip = speech / "en_ljspeech_LJ002-0035.wav"
    suite = 'models.w.source = "openai/whisper-tiny"\ntargets.t.backend = "onnxruntime-genai"\ntiming.samples = 0\n'
    for name, generate in {"greedy": 'language = "en"', "beams": 'language = "en", num_beams = 3', "any": ""}.items():
        suite += f'workloads.{name} = {{ model = "w", inputs = "{clip}", generate = {{ {generate} }} }}\n'
    cells = project.run(suite)
    assert [cells[name, "t"].status for name in ("greedy", "beams", "any")] == ["pass", "pass", "skipped"]
    assert cells["greedy", "t"].checks["front-end"] == cells["greedy", "t"].checks["scores"] == "passed"


def test_an_unknown_setting_is_no_finding(shared_project):
    assert genai(shared_project, settings={"no_such_option": 1}).status == "skipped"


def test_no_worker_lets_onnx_runtime_report(tmp_path):
    (tmp_path / "look.py").write_text("import os\ndef look():\n    return os.environ['ORT_DISABLE_TELEMETRY']")
    with Worker(environments.existing(Path(sys.executable))) as worker:
        assert worker.task(f"{tmp_path}/look.py:look") == "1"
