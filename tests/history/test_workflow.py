"""The steps of the workflow that `init` writes, run as GitHub runs them, in a clone of a scratch repository."""

import csv
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file, save_file

from decodebench.history.scaffold import WORKFLOW, initialise
from decodebench.support import processes
from tests.repositories import commit, git

SUITE = """
[models.own]
source = "weights"
[workloads.calls]
model = "own"
inputs = "clips.csv"
generate = { max_new_tokens = 12, language = "en" }
[targets.server]
backend = "torch-cpu"
"""
BASE, LFS = "Find the base", "Fetch the base's Git LFS files"
FINDINGS, ACCURACY = "Fail on new or worse findings", "Fail on lost accuracy, more instructions or lost evidence"


class Runner:
    """With a fresh clone, and git's configuration as on a new machine."""

    def __init__(self, origin, scratch, before):
        scratch.mkdir()
        self.folder, self.scratch = scratch / "work", scratch
        git(scratch, "-c", "core.hooksPath=/dev/null", "clone", "--quiet", "--no-checkout", origin.as_uri(), "work")
        self._steps = yaml.safe_load((origin / WORKFLOW).read_text())["jobs"]["commit"]["steps"]
        files = {name: str(scratch / name) for name in ("GITHUB_ENV", "GITHUB_STEP_SUMMARY", "GIT_CONFIG_GLOBAL")}
        self._variables = os.environ | files | {"BEFORE": before, "RUNNER_TEMP": str(scratch)}
        self._variables |= {"GIT_CONFIG_NOSYSTEM": "1", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        (scratch / "GITHUB_ENV").touch()

    def shell(self, script):
        exported = dict(line.split("=", 1) for line in (self.scratch / "GITHUB_ENV").read_text().splitlines())
        return processes.run(["bash", "-eo", "pipefail", "-c", script], self.folder, self._variables | exported)

    def step(self, name):
        return self.shell(next(step["run"] for step in self._steps if step.get("name") == name))

    def passes(self, *names):
        for done in map(self.step, names):
            assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def origin(project):
    """A team's repository, whose transcripts are what its weights decode."""
    folder = project.folder
    initialise(folder)
    shutil.copytree(project.models / "whisper", folder / "weights")
    (folder / "clips.csv").write_text("audio\na.wav\nb.wav\nc.wav\n")
    (cell,) = project.run(SUITE).values()
    with (folder / "clips.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("audio", "text"), *((item.audio, item.text) for item in cell.items)])
    return folder


def retrain(folder):
    path, noise = folder / "weights/model.safetensors", np.random.default_rng(0)
    tensors = {name: noise.permutation(each.ravel()).reshape(each.shape) for name, each in load_file(path).items()}
    save_file(tensors, path, {"format": "pt"})


def checked_out(origin, scratch, before):
    runner = Runner(origin, scratch, before)
    assert runner.shell("git checkout --quiet main").returncode == 0
    return runner


@pytest.mark.slow
def test_weights_that_lose_accuracy_fail_the_commit_and_other_commits_pass(origin, tmp_path_factory):
    scratch, suite = tmp_path_factory.mktemp("runners"), (origin / "decodebench.toml").read_text()
    (origin / "decodebench.toml").unlink()
    before_the_suite = commit(origin)
    first = commit(origin, {"decodebench.toml": suite})
    checked_out(origin, scratch / "first", before_the_suite).passes(BASE, FINDINGS, ACCURACY)

    sound = commit(origin, {"notes.txt": "nothing that decodes"})
    checked_out(origin, scratch / "sound", first).passes(BASE, FINDINGS, ACCURACY)

    retrain(origin)
    commit(origin)
    runner = checked_out(origin, scratch / "worse", sound)
    runner.passes(BASE, FINDINGS)
    assert runner.step(ACCURACY).returncode in (1, 3)
    assert "WER rose from 0.0%" in (runner.scratch / "GITHUB_STEP_SUMMARY").read_text()


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not on PATH")
@pytest.mark.slow
def test_the_base_is_measured_on_its_own_lfs_files(origin, tmp_path_factory):
    git(origin, "init", "--quiet", "--initial-branch=main")
    git(origin, "lfs", "install", "--local")
    git(origin, "lfs", "track", "*.safetensors")
    base = commit(origin)
    retrain(origin)
    commit(origin)
    runner = Runner(origin, tmp_path_factory.mktemp("runners") / "lfs", base)
    # What actions/checkout does with `lfs: true`.
    done = runner.shell("git lfs install --local; git lfs fetch origin main; git checkout --quiet main")
    assert done.returncode == 0, done.stderr
    runner.passes(BASE)
    assert runner.step(FINDINGS).returncode != 0
    shutil.rmtree(runner.folder / ".decodebench", ignore_errors=True)
    runner.passes(LFS, FINDINGS)
    assert "WER rose from 0.0%" in runner.step(ACCURACY).stdout
