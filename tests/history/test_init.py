"""The files that `init` writes."""

import json
import shutil
from importlib import metadata
from types import SimpleNamespace

import pytest
import yaml

from decodebench.history.scaffold import SAMPLES, WORKFLOW, initialise
from decodebench.suite import load_suite
from decodebench.suite.items import read_items
from decodebench.support import processes

GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}


def test_the_suite_has_speech_chats_and_an_application(tmp_path):
    (tmp_path / "requirements.txt").write_text("transformers==4.57.6\n")
    initialise(tmp_path)
    suite = load_suite(tmp_path / "decodebench.toml")
    assert suite.target_pins(suite.target("torch-cpu")) == {"transformers": "transformers==4.57.6"}
    assert suite.target("assistant").backend == "app"
    assert [item.audio.is_file() for item in read_items(suite, "calls")] == [True] * 3
    assert [bool(item.messages) for item in read_items(suite, "questions")] == [True] * 2


def test_nothing_is_overwritten_and_a_teams_own_suite_gets_no_samples(tmp_path):
    for name in (".gitignore", "asv.conf.json", "decodebench.toml"):
        (tmp_path / name).write_text("mine")
    initialise(tmp_path)
    initialise(tmp_path)
    assert (tmp_path / "asv.conf.json").read_text() == (tmp_path / "decodebench.toml").read_text() == "mine"
    assert (tmp_path / ".gitignore").read_text().split() == ["mine", ".asv/", ".decodebench/", "__pycache__/"]
    assert not (tmp_path / SAMPLES).exists()


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        ({"url": "https://example.com/bench.git", **GIT}, "git+https://example.com/bench.git@abc"),
        ({"url": "https://login@example.com/bench.git", **GIT}, ""),
        ({"url": "file:///bench", **GIT}, ""),
        (None, ""),
    ],
)
def test_the_workflow_installs_from_where_this_decodebench_came(tmp_path, monkeypatch, origin, requirement):
    installed = SimpleNamespace(read_text=lambda name: origin and json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda name: installed)
    lines = initialise(tmp_path)
    assert yaml.safe_load((tmp_path / WORKFLOW).read_text())["env"]["DECODEBENCH_REQUIREMENT"] == requirement
    assert any("DECODEBENCH_REQUIREMENT" in line for line in lines) == (not requirement)


def test_the_workflow_suits_forks_and_expands_nothing_in_a_shell(tmp_path):
    initialise(tmp_path)
    text = (tmp_path / WORKFLOW).read_text()
    steps = [step for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    assert "vars." not in text and not any("${{" in step.get("run", "") for step in steps)
    saves = [step for step in steps if step.get("uses", "").startswith("actions/cache/save")]
    assert all("!cancelled()" in step["if"] for step in saves)
    assert {step["with"]["path"] for step in steps if step.get("uses", "").startswith("actions/cache")} == {
        "~/.cache/decodebench/environments",
        "./.decodebench",
        "${{ runner.temp }}/hunts",
    }


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflow_passes_actionlint(tmp_path):
    initialise(tmp_path)
    done = processes.run(["actionlint", tmp_path / WORKFLOW])
    assert done.returncode == 0, done.stdout
