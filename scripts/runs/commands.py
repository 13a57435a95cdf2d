"""Runs, as a user starts them."""

import sys
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from decodebench.schema import Run
from decodebench.support import processes

RUN = [sys.executable, "-m", "decodebench", "run"]


def timed(command: Sequence[str | Path], folder: Path, **options: Any) -> tuple[float, str]:
    """And what it printed."""
    start = perf_counter()
    done = processes.run(command, cwd=folder, **options)
    if done.returncode:
        said = processes.last_words(done.stdout + done.stderr, 2000)
        sys.exit(f"{' '.join(map(str, command[:4]))} ended with {done.returncode}: {said}")
    return perf_counter() - start, done.stdout


def timed_run(folder: Path, *arguments: str, **options: Any) -> tuple[float, Run]:
    seconds, output = timed([*RUN, *arguments, "--json"], folder, **options)
    return seconds, Run.model_validate_json(output)


def outcomes(run: Run) -> dict[tuple[str, str], Any]:
    return {(cell.workload, cell.target): (cell.status, [item.tokens for item in cell.items]) for cell in run.cells}
