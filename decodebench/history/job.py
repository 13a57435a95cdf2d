"""What asv measures at a commit."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any, Literal

from ..defaults import DEFAULT_FILE, DEFAULT_STORE
from ..errors import CannotMeasure, UsageError
from ..schema import Record, Run
from ..store import Store
from ..suite.file import BUILT_IN
from ..suite.target_keys import built_in_targets
from ..support import processes
from ..support.git import git
from ..support.validation import Table, validated
from .series import Catalog

VARIABLE = "DECODEBENCH_ASV_JOB"  # names the file in which asv's process passes the job to the benchmarks
ACCOUNT = "account.txt"  # the benchmarks' process writes this in its working folder, and asv's prints it
CHOICES = {key: f"DECODEBENCH_{key.upper()}" for key in ("suite", "targets", "workloads", "store")}


class Settings(Table):
    """The "decodebench" key of asv.conf.json. Paths are relative to that file."""

    # What a commit of asv's repository stands for: a team's suite and pins, decodebench itself,
    # a release of `package`, or the source of `package`.
    commits: Literal["project", "decodebench", "releases", "library"] = "project"
    package: str = ""
    folder: str = "."  # where the suite is looked for, if the commits do not contain it
    suite: str = DEFAULT_FILE
    targets: list[str] = []
    workloads: list[str] = []
    store: str = str(DEFAULT_STORE)

    @classmethod
    def of(cls, conf: Any) -> "Settings":
        """The settings in asv's configuration, overridden by environment variables."""
        table = dict(validated(cls, getattr(conf, "decodebench", {}), "asv.conf.json: decodebench"))
        for key, variable in CHOICES.items():
            if text := os.environ.get(variable):
                table[key] = [name.strip() for name in text.split(",")] if isinstance(table[key], list) else text
        return cls(**table)


class Job(Record):
    settings: Settings
    commit: str
    folder: Path
    store: Path
    python: tuple[str, ...] = (sys.executable, "-P")  # a team's files must not shadow installed modules
    library: Path | None = None
    ledger: Path | None = None  # where the runs of a package's history are noted
    resume: bool = False
    catalog: Catalog = Catalog(cells=[])

    def discover(self) -> Catalog:
        selection = json.dumps([self.settings.suite, self.settings.targets, self.settings.workloads])
        done = processes.run([*self.python, "-m", "decodebench.history.catalog", selection], cwd=self.folder)
        if done.returncode:
            raise UsageError(done.stderr[max(0, done.stderr.find("error: ")) :].removeprefix("error: ").strip())
        return Catalog.model_validate_json(done.stdout)

    def measure_checkout(self) -> list[Run]:
        selection = self._selection()
        if selection is None:
            return []
        command = [*self.python, "-m", "decodebench", "run", "--json", f"--store={self.store}", *selection]
        # In asv's process group, so that asv's time limit and Ctrl-C reach it.
        done = subprocess.run([*command, "--", self.settings.suite], cwd=self.folder, stdout=subprocess.PIPE)
        if not done.stdout:
            raise CannotMeasure(f"`decodebench run` ended with exit code {done.returncode} and no result")
        run = Run.model_validate_json(done.stdout)
        if run.interrupted:
            raise CannotMeasure(f"the run was interrupted; its finished cells are in {Store(self.store).folder}")
        return [run]

    def _selection(self) -> list[str] | None:
        """The options of `run`, without the names that a later commit added. None if that leaves nothing."""
        name = self.settings.suite
        built_in = self.folder / "decodebench/suites" if self.settings.commits == "decodebench" else BUILT_IN
        found = [path for path in (self.folder / name, built_in / f"{name}.toml") if path.is_file()]
        if not found:
            # A commit from before the suite has nothing to measure. One that lost the suite is an error.
            return [] if git(self.folder, "log", "-1", "--format=%H", "--", name) else None
        try:
            table = tomllib.loads(found[0].read_text(encoding="utf-8-sig"))
        except ValueError:
            return []  # `run` says what is wrong with it
        options = []
        for flag, wanted, known in (
            ("--target", self.settings.targets, [*table.get("targets", ()), *built_in_targets()]),
            ("--workload", self.settings.workloads, table.get("workloads", ())),
        ):
            present = [f"{flag}={name}" for name in wanted if name in known]
            if wanted and not present:
                return None
            options += present
        return options
