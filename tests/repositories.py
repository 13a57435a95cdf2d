"""Scratch git repositories, and asv run in them."""

import json
import os
import sys
from pathlib import Path

from decodebench.support import processes

NUMPY_OPT = (Path(__file__).parents[1] / "examples/numpy_opt.py").read_text()
# With a fixed author and clock the same files give the same commit, so its build is cached between test runs.
_FIXED = {"NAME": "Test", "EMAIL": "test@localhost", "DATE": "2024-01-01T00:00:00+0000"}
_VARIABLES = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _FIXED.items()}


def git(folder, *arguments):
    done = processes.run(["git", *arguments], folder, {**os.environ, **_VARIABLES, "GIT_CONFIG_GLOBAL": os.devnull})
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, files=None):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main")
    for name, text in (files or {}).items():
        (folder / name).write_text(text)
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message=Change")
    return git(folder, "rev-parse", "HEAD")


def asv(folder, *arguments, **variables):
    return processes.run([sys.executable, "-m", "asv", *arguments], folder, {**os.environ, **variables})


def asv_results(folder):
    """By commit and then by benchmark, the columns of asv's result files."""
    files = (json.loads(path.read_text()) for path in folder.glob("*/*-decodebench-*.json"))
    return {
        file["commit_hash"]: {
            name: dict(zip(file["result_columns"], row, strict=False)) for name, row in file["results"].items()
        }
        for file in files
    }
