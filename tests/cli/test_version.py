"""`decodebench --version`."""

import sys
import tomllib
from pathlib import Path

from decodebench.support import processes


def test_the_version_is_the_package_s():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    done = processes.run([sys.executable, "-m", "decodebench", "--version"])
    assert (done.returncode, done.stdout) == (0, f"decodebench {project['version']}\n")
