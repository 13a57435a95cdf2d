"""Checkpoints from strangers, no network, no GPU, and a console without UTF-8."""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest

from decodebench import environments
from decodebench.support import processes

STORY = '[workloads.story]\nmodel = "{model}"\nprompts = ["Café"]\ngenerate = {{ max_new_tokens = 3 }}\n'
OWN_MODEL = STORY.format(model="own") + '[models.own]\nsource = "own"\n'
RUN = [sys.executable, "-m", "decodebench", "run", "-t", "torch-cpu"]


def test_a_checkpoints_own_code_is_not_run(project):
    folder, sign = shutil.copytree(project.models / "opt", project.folder / "own"), project.folder / "ran"
    (folder / "custom_generate").mkdir()
    for name in ("code.py", "custom_generate/generate.py"):
        (folder / name).write_text(f"open({str(sign)!r}, 'w')")
    classes = {"AutoConfig": "code.C", "AutoModelForCausalLM": "code.M", "AutoTokenizer": ["code.T", None]}
    for name in ("config.json", "tokenizer_config.json"):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | {"auto_map": classes}))
    assert project.run(OWN_MODEL, targets=["torch-cpu"])["story", "torch-cpu"].status == "pass"
    assert not sign.exists()


@pytest.mark.parametrize("pins", [[], ["transformers==4.31.0"]])
@pytest.mark.slow_after(1)
def test_pickled_weights_cannot_run_code(project, pins):
    folder, sign = shutil.copytree(project.models / "opt-post-norm", project.folder / "own"), project.folder / "ran"

    class Weights:
        def __reduce__(self):
            return os.mkdir, (str(sign),)

    (folder / "pytorch_model.bin").write_bytes(pickle.dumps(Weights(), protocol=2))
    assert project.run(OWN_MODEL, targets=["torch-cpu"], pins=pins)["story", "torch-cpu"].status != "pass"
    assert not sign.exists()


@pytest.mark.runtimes
def test_a_cpu_build_of_torch_brings_no_cuda(tmp_path, monkeypatch):
    if not any(any(Path(each).glob("torch-*+cpu-*.whl")) for each in os.environ.get("PIP_FIND_LINKS", "").split()):
        pytest.skip("PIP_FIND_LINKS names no CPU build of torch")
    monkeypatch.setenv("DECODEBENCH_CACHE", str(tmp_path))
    assert set(environments.resolve("torch", {}, {}).pins) == set(environments.default_pins("torch"))


@pytest.mark.slow
def test_a_warm_cache_needs_no_network(project):
    offline = ["env", "unshare", "--map-root-user", "--net"]
    if processes.run([*offline, "true"]).returncode:
        pytest.skip("this system lets no user leave the network")
    project.write(STORY.format(model="opt"))
    assert [processes.run(command, cwd=project.folder).returncode for command in (RUN, offline + RUN)] == [0, 0]


@pytest.mark.slow
def test_a_console_without_utf8_still_gets_the_verdict(project):
    project.write(STORY.format(model="opt"))
    done = processes.run(RUN, cwd=project.folder, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "1 pass" in done.stdout) == (0, True)
