"""From a run to the files that ship: `compare --targets`, `artifacts`, and files given back as `artifact`."""

import json
import shutil
import sys

import pytest

from decodebench import environments
from decodebench.support import cache, processes
from tests.conftest import INSIDE

pytestmark = pytest.mark.slow
WORKLOADS = """
[workloads]
speech = { model = "whisper", inputs = "clips.csv", generate = { language = "en", max_new_tokens = 6 } }
story = { model = "opt", prompts = ["Once"] }
"""
TARGETS = {"onnx": "onnxruntime", "lite": "tflite-x86"}
EXPORTS = "".join(f'[targets.{name}]\nbackend = "{backend}"\n' for name, backend in TARGETS.items())
SMALL = '[targets.small]\nbackend = "onnxruntime"\nprecision = "int8"\n'


@pytest.fixture(scope="module")
def team(shared_project):
    (shared_project.folder / "clips.csv").write_text("audio,text\na.wav,one\nb.wav,two\n")
    shared_project.cells = shared_project.run(WORKLOADS + EXPORTS + SMALL, label="first")
    done = shared_project.command("artifacts", "-t", "onnx", "-t", "lite", "--out", "ship", "--json")
    assert done.returncode == 0, done.stderr
    shared_project.handed = json.loads(done.stdout)["artifacts"]
    return shared_project


@pytest.mark.parametrize("target", TARGETS)
def test_the_files_are_those_that_ran_with_their_inputs_and_outputs(team, target):
    folder, cell = team.folder / "ship/whisper" / target, team.cells["speech", target]
    manifest = json.loads((folder / "artifacts.json").read_text())
    assert {name: cache.file_digest(folder / name) for name in manifest["files"]} == cell.artifacts
    assert {name: file["sha256"] for name, file in manifest["files"].items()} == cell.artifacts
    (encoder,) = next(file for name, file in manifest["files"].items() if name.startswith("encoder"))["signatures"]
    assert encoder["inputs"]["features"]["shape"][1:] == [16, 100]
    assert [(each["workload"], each["status"]) for each in manifest["tested_in"]] == [("speech", "pass")]
    assert len(team.handed) == 4


@pytest.mark.parametrize(("target", "runtime"), [("onnx", "onnxruntime"), ("lite", "litert")])
def test_the_example_decodes_as_the_cell_did(team, target, runtime):
    site = processes.run([*environments.ensure(runtime).command, "-c", "import site; print(site.getsitepackages()[0])"])
    start = f"import runpy, sys; sys.path.append({site.stdout.strip()!r}); sys.argv.pop(0); "
    start += "runpy.run_path(sys.argv[0], run_name='__main__')"
    for model, workload, given in (("whisper", "speech", "a.wav"), ("opt", "story", "Once")):
        done = processes.run([sys.executable, "-c", start, f"ship/{model}/{target}/example.py", given], team.folder)
        assert done.returncode == 0, done.stderr
        assert done.stdout.startswith(team.cells[workload, target].items[0].text.rstrip("\ufffd")[:4])


def test_signoff_accepts_them_and_no_other_bytes(team):
    team.write(WORKLOADS + EXPORTS + SMALL)
    assert team.command("signoff", "first", "--ship", "ship", "--no-record").returncode == 0
    (team.folder / "other.onnx").write_text("never measured")
    assert team.command("signoff", "first", "--ship", "other.onnx", "--no-record").returncode == 3


@pytest.mark.parametrize(("model", "workload"), [("whisper", "speech"), ("opt", "story")])
def test_given_back_they_pass(team, model, workload):
    text = "".join(f"workloads.{line}\n" for line in WORKLOADS.splitlines() if line.startswith(workload))
    for name, backend in TARGETS.items():
        text += f'[targets.{name}]\nbackend = "{backend}"\nartifact = "ship/{model}/{name}"\n'
    for place, cell in team.run(text, label=model).items():
        assert (cell.status, cell.own_artifact, cell.artifacts) == ("pass", True, team.cells[place].artifacts)
    done = team.command("signoff", model, "--ship", f"ship/{model}", "--no-record")
    assert done.returncode == 0, done.stdout


def test_nothing_is_overwritten_and_a_library_has_nothing_to_hand_over(team):
    team.write(WORKLOADS + EXPORTS + SMALL)
    assert team.command("artifacts", "-t", "onnx", "-w", "story", "--out", "ship").returncode == 0
    kept = team.folder / "old/opt/small/decoder.onnx"
    kept.parent.mkdir(parents=True)
    kept.write_text("shipped last year")
    done = team.command("artifacts", "-t", "small", "-w", "story", "--out", "old")
    assert (done.returncode, kept.read_text()) == (2, "shipped last year")
    assert "runs no exported file" in team.command("artifacts", "-t", "torch-cpu", "--out", "ship").stderr


def test_two_targets_of_a_run_in_one_table(team):
    done = team.command("compare", "first", "--targets", "onnx", "small", "--json")
    assert all(row in done.stderr for row in ("size", "time", "peak memory", "WER", "worse"))
    (old, new) = next(pair for pair in json.loads(done.stdout)["workloads"] if pair["workload"] == "speech")["sides"]
    assert (old["model_bytes"], new["model_bytes"]) == tuple(
        team.cells["speech", name].model_bytes for name in ("onnx", "small")
    )
    assert team.command("compare", "first", "--targets", "onnx", "lite").returncode == 0
    assert "did you mean 'small'" in team.command("compare", "first", "--targets", "onnx", "smal").stderr
    assert team.command("compare", "first").returncode == 2


def test_a_teams_own_encoder_and_decoder(project, workers, models):
    def build(out):
        workers("tensorflow")("uncached_pair.py:convert", folder=str(models / "whisper"), out=str(out))

    pair = cache.folder("models", cache.digest(models.name, cache.file_digest(INSIDE / "uncached_pair.py")), build)[0]
    pair = shutil.copytree(pair, project.folder / "converted")
    encoder, fixed = pair / "tiny-encoder.tflite", pair / "fixed/d.tflite"
    cells = project.run(f"""
    [workloads]
    short = {{ model = "whisper", inputs = "a.wav", generate = {{ num_beams = 2, max_new_tokens = 6 }} }}
    long = {{ model = "whisper", inputs = "a.wav", generate = {{ min_new_tokens = 12, max_new_tokens = 12 }} }}
    [targets]
    folder = {{ backend = "tflite-x86", artifact = "{pair}" }}
    listed = {{ backend = "tflite-x86", artifact = ["{encoder}", "{fixed}"] }}
    swapped = {{ backend = "tflite-x86", artifact = ["{fixed}", "{encoder}"], workloads = ["short"] }}
    """)
    statuses = {f"{workload} {target}": cell.status for (workload, target), cell in cells.items()}
    assert statuses == {
        **dict.fromkeys(("short folder", "long folder", "short listed"), "pass"),
        **{"long listed": "skipped", "short swapped": "error"},
    }
    assert set(cells["short", "listed"].footprint.target.files.values()) == set(
        cells["short", "listed"].artifacts.values()
    )


def test_a_plugin_gets_its_artifact_and_signoff_accepts_it(project, models):
    (project.folder / "engine").mkdir()
    for name in ("model.safetensors", "config.json"):
        (project.folder / "engine" / name).write_bytes((models / "opt" / name).read_bytes())
    code = (INSIDE.parents[1] / "examples/numpy_opt.py").read_text()
    code += "\ndef load(family, folder, settings):\n    return NumpyOpt(settings['artifact'])\n"
    (project.folder / "own.py").write_text(code)
    suite = 'workloads.story = { model = "opt", prompts = ["Once"] }\n'
    cell = project.run(suite + 'targets.own = { backend = "plugin", plugin = "own.py", artifact = "engine" }')[
        "story", "own"
    ]
    assert (cell.status, sorted(cell.artifacts)) == ("pass", ["config.json", "model.safetensors", "own.py"])
    assert project.command("signoff", "--ship", "engine", "--no-record").returncode == 0
    (project.folder / "engine/config.json").write_text("{}")
    assert project.command("signoff", "--no-record").returncode == 3
