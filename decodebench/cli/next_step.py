"""The command to try after a run."""

import shutil
import sys
from pathlib import Path

from ..defaults import DEFAULT_FILE
from ..schema import Run
from ..support.text import command
from .terminal import console_on, plain


def print_next_step(run: Run, store: Path, stderr: bool) -> None:
    if not (step := next_step(run, store)):
        return
    purpose, words = step
    folder = "" if shutil.which("decodebench") else f"{Path(sys.executable).parent}/"  # as after `make run`
    console_on(stderr).print(plain(f"Next, {purpose}:", "bold"), plain(f"  {folder}{words}"), sep="\n", soft_wrap=True)


def next_step(run: Run, store: Path) -> tuple[str, str] | None:
    """What it is for, and the command. None where the run's own remarks say what to do."""
    statuses = {cell.status for cell in run.cells}
    if "fail" in statuses:
        return "see each finding step by step", command("dashboard", store=store)
    if run.interrupted or "error" in statuses or "pass" not in statuses or run.shard:
        return None
    if run.suite.built_in:
        return "in your own repository, set up a suite for your models", command("init")
    options = [] if run.suite.name == DEFAULT_FILE else [("--suite", run.suite.name)]
    return "get a go or no-go", command("gate", options=options, store=store)
