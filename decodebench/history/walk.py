"""Has asv walk a package's releases or commits, in a folder of the store that is an ordinary asv project."""

import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from ..compare.results import MOST_INSTRUCTIONS
from ..errors import CannotMeasure, UsageError
from ..schema import Run
from ..store import Store
from ..suite import Suite
from ..support import cache, processes, progress
from ..support.git import git
from . import ledger, releases
from .asv_plugin import NAME, RESUME_VARIABLE
from .job import CHOICES
from .points import Point
from .series import INSTRUCTIONS


def configuration(project: str, repo: str, branch: str, folder: str, settings: object, **more: str) -> str:
    """The text of an asv.conf.json whose results go to `folder`."""
    table = {
        "version": 1,
        "project": project,
        "repo": repo,
        **{key: value for key, value in more.items() if value},
        "branches": [branch],
        "plugins": [NAME],
        "environment_type": "decodebench",
        "launch_method": "forkserver",
        "env_dir": ".asv/env",
        "results_dir": f"{folder}results",
        "html_dir": f"{folder}html",
        "regressions_thresholds": {rf"^{INSTRUCTIONS}\.": round(MOST_INSTRUCTIONS - 1, 6)},
        "decodebench": settings,
    }
    return json.dumps(table, indent=2, ensure_ascii=False) + "\n"


def project_folder(store: Store, package: str, repository: Path | None) -> Path:
    return store.folder.resolve() / "asv" / (f"{package}-commits" if repository else package)


def lay_out(
    chosen: Sequence[Point], store: Store, suite: str, targets: Sequence[str], workloads: Sequence[str]
) -> dict[Point, str]:
    """Writes the asv project, and returns asv's commit for each point."""
    package, repository = chosen[0].package, chosen[0].repository
    folder = project_folder(store, package, repository)
    if repository:
        commits = {point: point.name for point in chosen}
        # asv publishes only the commits of the branches that it is told of.
        on_head = git(repository, "merge-base", "--is-ancestor", chosen[-1].name, "HEAD") is not None
        repo, branch = os.path.relpath(repository, folder), "HEAD" if on_head else chosen[-1].name
    else:
        versions = {point: releases.version(point.name) for point in chosen}
        held = releases.commits(folder / "releases", package, versions.values())
        commits, repo, branch = {point: held[each] for point, each in versions.items()}, "releases", releases.BRANCH
    settings = {
        "commits": "library" if repository else "releases",
        "package": package,
        "folder": os.path.relpath(Path.cwd(), folder),
        "suite": suite,
        "targets": list(targets),
        "workloads": list(workloads),
        "store": "../..",
    }
    cache.write_atomically(folder / "asv.conf.json", configuration(package, repo, branch, "", settings).encode())
    return commits


def walk(
    chosen: Sequence[Point], suite: Suite, store: Store, targets: Sequence[str], workloads: Sequence[str], resume: bool
) -> dict[Point, Run]:
    """Has asv measure each point, and returns the runs. `resume` reuses those made under the same conditions."""
    store.prepare()
    folder = project_folder(store, chosen[0].package, chosen[0].repository)
    notes = folder / ledger.FOLDER
    with FileLock(folder / "history.lock"):
        commits = lay_out(chosen, store, suite.name, targets, workloads)
        (folder / "chosen.txt").write_text("\n".join(commits.values()))
        ledger.start_walk(notes, commits.values())
        _run_asv(folder, {commit[:8]: point.label for point, commit in commits.items()}, resume)
        runs = {point: ledger.noted_run(store, ledger.current(notes, commit)) for point, commit in commits.items()}
        if missing := [point.label for point, run in runs.items() if run is None]:
            if mistake := ledger.noted_failure(notes, UsageError):
                raise UsageError(mistake)
            log = folder / "asv.log"
            reason = ledger.noted_failure(notes, CannotMeasure) or processes.last_words(log.read_text())
            raise CannotMeasure(f"asv did not measure {', '.join(missing)}: {reason}; see {log}")
    return {point: run for point, run in runs.items() if run}


def _run_asv(folder: Path, labels: dict[str, str], resume: bool) -> None:
    variables = {name: value for name, value in os.environ.items() if name not in CHOICES.values()}
    variables |= {RESUME_VARIABLE: "1" if resume else "", "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", "asv", "run", "--show-stderr", "--record-samples", "HASHFILE:chosen.txt"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
    with (
        processes.start(command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, **output) as asv,
        (folder / "asv.log").open("w") as log,
        progress.bar("Revisions", len(labels)) as advance,
    ):
        started = 0
        try:
            for line in asv.stdout or ():
                log.write(line)
                if (commit := re.search(r"· For \S+ commit (\w{8})", line)) and commit[1] in labels:
                    if started:
                        advance()
                    started += 1
                    progress.notice(f"[{started}/{len(labels)}] {labels[commit[1]]}")
        except KeyboardInterrupt:
            asv.send_signal(signal.SIGINT)  # asv then ends the processes that it started
            asv.communicate()
            raise CannotMeasure("interrupted; the same command goes on from where this one stopped") from None
