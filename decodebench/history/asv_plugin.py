"""asv's environment type "decodebench". It only checks a commit out: a run makes the environments that it needs."""

import json
import os
import platform
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from asv import environment, machine, util
from asv.console import log

from ..errors import CannotMeasure, UsageError
from ..measure import provenance
from ..schema import Machine
from ..support.bundled import BENCHMARKS
from ..support.git import git
from . import ledger, own_code, series
from .job import ACCOUNT, VARIABLE, Job, Settings

NAME = ".decodebench.history.asv_plugin"  # as asv.conf.json lists it
RESUME_VARIABLE = "DECODEBENCH_RESUME"
BENCHMARKS_VARIABLE = "DECODEBENCH_ASV_BENCHMARKS"
_OUR_MACHINE_NAME = re.compile(r"\w+-[0-9a-f]{12}")


def machine_facts(own: Machine) -> dict[str, str]:
    """What asv records of a machine: the user's answers to `asv machine`, if it is this one and there are any.

    Otherwise it is named by what makes times comparable, since hosted runners change their host name and processor.
    """
    if own.id == provenance.this_machine().id:
        with suppress(util.UserError):
            answers: dict[str, str] = machine.MachineCollection.load(platform.node())
            if not _OUR_MACHINE_NAME.fullmatch(answers["machine"]):
                return answers
    return {
        "machine": f"{own.arch}-{own.id}",
        "os": own.system,
        "arch": own.arch,
        "cpu": own.cpu,
        "num_cpu": str(own.cores),
        "ram": "",
    }


def setup() -> None:
    """asv calls this on loading the plugin. It enters this host in asv's machine file, so that asv asks nothing."""
    machine.MachineCollection.save(platform.node(), machine_facts(provenance.this_machine()))


class Checkout(environment.Environment):
    tool_name = "decodebench"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        self._requirements = requirements
        super().__init__(conf, python, requirements, tagged_env_vars)
        conf.benchmark_dir = str(BENCHMARKS)  # wherever decodebench is installed
        try:
            self._settings = Settings.of(conf)
        except UsageError as error:
            raise util.UserError(str(error)) from None
        self._job: Job | None = None
        self._catalog = series.Catalog(cells=[])
        self._mistake: str | None = None

    @property
    def installed_commit_hash(self) -> str | None:
        return self._job.commit if self._job else None

    def create(self) -> None:
        Path(self._path).mkdir(parents=True, exist_ok=True)

    def install_project(self, conf: Any, repo: Any, commit_hash: str) -> None:
        settings, self._job = self._settings, None
        fields: dict[str, Any] = {"settings": settings, "commit": commit_hash, "store": Path(settings.store).absolute()}
        if settings.package:
            fields |= {
                "folder": Path(settings.folder).resolve(),
                "library": Path(conf.repo).resolve(),
                "ledger": Path(ledger.FOLDER).absolute(),
                "resume": bool(os.environ.get(RESUME_VARIABLE)),
            }
        else:
            self.checkout_project(repo, commit_hash)
            fields["folder"] = folder = Path(self._build_root, conf.repo_subdir)
            git(folder, "fetch", "--quiet", "--force", "--prune", "--prune-tags")  # tags name runs
            if settings.commits == "decodebench":
                try:
                    fields["python"] = (own_code.python_for(folder),)  # `-m` then finds the checkout's package
                except CannotMeasure as error:
                    raise util.ProcessError(["uv"], 1, "", str(error)) from None
        self._job = Job(**fields)

    def run(self, args: list[str], **options: Any) -> Any:
        """Called by asv to start its benchmark script. The job is passed to the script in a file."""
        assert self._job, "asv installs a commit before it runs anything"
        job_file, benchmarks_file = Path(self._path, "job.json"), Path(self._path, "benchmarks.json")
        if args[1:2] == ["discover"]:
            self._catalog = self._discover(self._job)
            benchmarks_file.write_text(json.dumps(series.benchmarks(self._catalog)))
        job_file.write_text(self._job.model_copy(update={"catalog": self._catalog}).model_dump_json())
        briefing = {VARIABLE: str(job_file), BENCHMARKS_VARIABLE: str(benchmarks_file)}
        options["env"] = {**options.get("env", os.environ), **briefing}
        output = util.check_output([sys.executable, *args], **options)
        if args[1:2] == ["setup_cache"] and (account := Path(options["cwd"], ACCOUNT)).exists():
            # asv shows what a benchmark prints only on request, and after its values.
            log.info(account.read_text(encoding="utf-8"), color="default")
            log.info("Values for the series", reserve_space=True)  # asv ends this line
        return output

    def _discover(self, job: Job) -> series.Catalog:
        # asv tries every other commit after a failure, and in a package's history they all share one suite.
        if self._mistake is None or not job.settings.package:
            try:
                with ledger.noting_failure(job.ledger):
                    return job.discover()
            except UsageError as error:
                self._mistake = str(error)
        raise util.UserError(self._mistake)
