"""assert_decodes in a team's own environment, beside an older transformers."""

import os
import sys

import pytest

from decodebench.environments.installs import resolve
from decodebench.support import processes
from tests.conftest import INSIDE

SOUND, BROKEN = "position + len(ids)\n", "position + 0\n"


@pytest.mark.slow
@pytest.mark.runtimes
def test_a_loop_passes_and_fails_readably_when_its_positions_are_broken(tmp_path):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv/bin/python"
    wanted = [*resolve("torch", {}, {}).source, "torch", "transformers==4.57.6", "pytest", INSIDE.parents[1]]
    for command in (["venv", "--python", sys.executable, "venv"], ["pip", "install", "--python", python, *wanted]):
        assert (done := processes.run([*uv, *command], cwd=tmp_path)).returncode == 0, done.stderr

    def run_tests(source):
        (tmp_path / "test_loop.py").write_text(source)
        return processes.run([python, "-m", "pytest", "--tb=short"], cwd=tmp_path, env=os.environ | {"CI": "1"})

    source = (INSIDE / "application.py").read_text()
    sound, broken = run_tests(source), run_tests(source.replace(SOUND, BROKEN))
    print(broken.stdout)
    assert (sound.returncode, broken.returncode) == (0, 1), sound.stdout
    assert "2 failed" in broken.stdout and "token-mismatch, item ferry" in broken.stdout
