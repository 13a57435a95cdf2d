"""A backend or a check is one module, and everything else follows from the registries."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from decodebench.judge.base import finding_kinds
from decodebench.support import bundled, processes
from scripts.update_docs import DOCS, updated_pages

INSIDE = Path(__file__).parent / "inside"
SUITE = """
[workloads]
lucky = { model = "opt", prompts = [[2, 7]], generate = { max_new_tokens = 3 } }
unlucky = { model = "opt", prompts = [[2, 13]], generate = { max_new_tokens = 3 } }

[targets]
mine = { backend = "toy", colour = "blue" }

[timing]
samples = 2
"""


@pytest.fixture(scope="module")
def extended(shared_project, tmp_path_factory):
    """Calls a copy of decodebench into which the two toy modules were dropped."""
    top = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(bundled.PACKAGE, top / "decodebench", ignore=shutil.ignore_patterns("example"))
    for folder in (bundled.WORKER_CODE, INSIDE.parents[1] / "examples"):
        shutil.copytree(folder, top / folder.name)
    shutil.copy(INSIDE / "toy_backend.py", package / "targets")
    shutil.copy(INSIDE / "toy_check.py", package / "judge/checks")

    def command(suite, *words):
        shared_project.write(suite)
        variables = os.environ | {"PYTHONPATH": str(top)}
        return processes.run([sys.executable, "-m", "decodebench", *words], shared_project.folder, variables)

    return command


def test_the_toys_show_in_a_run_and_its_stored_cells(extended, shared_project):
    done = extended(SUITE, "run")
    assert done.returncode == 1, done.stderr
    assert "unlucky, item 0: seen in 2 plain calls" in done.stdout
    lucky, unlucky = shared_project.store.runs()[0][-1].cells
    assert (lucky.backend, lucky.artifacts, lucky.status) == ("toy", {"colour": "blue"}, "pass")
    assert (lucky.checks["luck"], unlucky.checks["luck"]) == ("passed", "failed")
    assert [(each.kind, each.cause) for each in unlucky.findings] == [("unlucky", "Superstition.")]


def test_the_toys_show_in_doctor(extended):
    report = json.loads(
        extended(SUITE + '[targets.half]\nbackend = "toy"\nprecision = "fp16"\n', "doctor", "--json").stdout
    )
    assert [each["state"] for each in report["targets"]] == ["ready", "cannot run"]
    assert "toy" in report["backends"] and "luck" in report["checks"]


def test_the_toys_key_is_validated(extended):
    assert "did you mean 'colour'" in extended(SUITE.replace("colour", "color"), "run").stderr
    assert "`colour` is for toy" in extended(SUITE.replace('"toy"', '"torch-cpu"'), "run").stderr


def test_the_docs_follow_the_registries():
    for path, text in updated_pages().items():
        assert path.read_text() == text, "run `python -m scripts.update_docs`"
    assert all(f"\n| `{kind}` | " in (DOCS / "findings.md").read_text() for kind in finding_kinds())
