"""Suite files: what to decode, and where. docs/suites.md describes every key."""

import os
import shutil
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    model_validator,
)

from ..cases.options import check_generate
from ..defaults import DEFAULT_FILE
from ..environments import requirements
from ..errors import UsageError
from ..plan import Pins
from ..support import cache
from ..support.bundled import PACKAGE
from ..support.folders import repository_of
from ..support.validation import Table, read_text, suggest, validated
from ..targets.base import Keys, libraries
from .item_limit import check_inline_prompts
from .target_keys import built_in_targets, default_targets, read_targets
from .tolerances import Tolerances

BUILT_IN = PACKAGE / "suites"


class Model(Table):
    source: str
    revision: str | None = None


class Workload(Table):
    model: str
    inputs: str | None = None
    prompts: list[str | list[NonNegativeInt] | dict[str, Any]] | str | None = None
    generate: dict[str, Any] = {}
    batch_size: PositiveInt = 1
    concurrency: Annotated[int, Field(ge=1, le=256)] = 1  # requests in flight, where the target is a server
    seed: NonNegativeInt = 0
    feed: Literal["ids", "embeds"] = "ids"
    attention_mask: bool = True
    prompt: str | None = None
    targets: list[str] | None = None  # if set, it runs only on these targets

    def is_for(self, target: str) -> bool:
        return self.targets is None or target in self.targets

    @model_validator(mode="after")
    def _has_items(self) -> Self:
        if (self.inputs is None) == (self.prompts is None) or self.prompts == []:
            raise ValueError(
                "give either `inputs` (audio, for Whisper) or at least one of `prompts` (text, ids or chats)"
            )
        return self


class ReferenceKeys(Table):
    pins: list[str] = Field(default=[], alias="with")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    timeout: PositiveFloat = 3600
    python: str | None = None


class Timing(Table):
    samples: NonNegativeInt = 3  # in each process
    processes: PositiveInt = 1
    items: PositiveInt = 8  # only this many items are timed, from the start


class SuiteFile(Table):
    models: Annotated[dict[str, Model], Field(min_length=1)]
    workloads: Annotated[dict[str, Workload], Field(min_length=1)]
    targets: dict[str, Any] = {}  # each is read by its backend
    reference: ReferenceKeys = ReferenceKeys()
    tolerances: Tolerances = Tolerances()
    timing: Timing = Timing()
    signoff: dict[str, Any] = {}  # read when a report is made
    hunt: dict[str, Any] = {}  # read by a hunt


class Suite(SuiteFile):
    """A suite file that has been found and checked."""

    targets: dict[str, SerializeAsAny[Keys]] = {}
    file: Path
    built_in: bool
    python: Path | None = None  # from --python: every worker runs in it, and nothing is installed or fetched

    @property
    def name(self) -> str:
        """The name to give `decodebench run` from the current folder."""
        return self.file.stem if self.built_in else os.path.relpath(self.file)

    @property
    def known_as(self) -> str:
        """The same in every checkout: a built-in name, the file's path in its repository, or else the file's name."""
        if self.built_in:
            return self.file.stem
        return (self.file.parent.resolve() / self.file.name).relative_to(self.top).as_posix()

    @property
    def top(self) -> Path:
        """The top folder of the repository, or else the project's own folder."""
        return repository_of(self.project)

    @property
    def project(self) -> Path:
        """The folder whose commit is under test."""
        return Path.cwd() if self.built_in else self.file.parent

    @property
    def digest(self) -> str:
        """A digest of what is measured: comments, layout and the sign-off policy do not count."""
        not_measured = {"file", "built_in", "python", "signoff", "hunt"}
        return cache.digest(self.model_dump(exclude=not_measured, exclude_defaults=True))

    @property
    def default_targets(self) -> dict[str, Keys]:
        return self.targets or default_targets()

    def run_in(self, python: str | Path | None) -> Self:
        """The suite as `--python` runs it. `python` is a path from the current folder, or a command on PATH."""
        if python is None:
            return self
        found = shutil.which(os.path.expanduser(python))  # noqa: PTH111 (a Path would drop a leading ./)
        if found is None:
            raise UsageError(f"--python: {str(python)!r} is not a program; name an interpreter, as in .venv/bin/python")
        return self.model_copy(update={"python": Path(os.path.normpath(Path(found).absolute()))})

    def path(self, written: str) -> Path:
        # Not resolved: a virtual environment's python is a link that must not be followed.
        return Path(os.path.normpath(self.file.parent / Path(written).expanduser()))

    def target(self, name: str) -> Keys:
        known = built_in_targets() | self.targets
        if name not in known:
            raise UsageError(f"{self.name} has no target {name!r}; {suggest(name, known)}")
        return known[name]

    def target_pins(self, target: Keys) -> Pins:
        listed = requirements.read(self.path(target.requirements), libraries()) if target.requirements else {}
        return listed | requirements.parse(target.pins, "with")


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_suite(name: str | Path | None = None, *, to_run: bool = True, python: str | Path | None = None) -> Suite:
    """Loads a file or built-in suite; by default decodebench.toml, else `quick`. `to_run` requires targets' files.

    `python` takes the place of every interpreter, those that the suite names too.
    """
    if name is None:
        name = DEFAULT_FILE if Path(DEFAULT_FILE).exists() else "quick"
    built_in = not Path(name).is_file() and name in built_in_names()
    path = BUILT_IN / f"{name}.toml" if built_in else Path(name).absolute()
    if not path.is_file():
        raise UsageError(f"{name} is neither a file nor a built-in suite ({', '.join(built_in_names())})")
    text = read_text(path)
    check_inline_prompts(text, str(name))
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{name} is not valid TOML: {error}") from None
    tables = dict(validated(SuiteFile, table, str(name)))
    tables["targets"] = read_targets(tables["targets"], str(name))
    suite = Suite(**tables, file=path, built_in=built_in).run_in(python)
    if problems := _cross_check(suite, to_run):
        raise UsageError("\n".join(f"{name}: {problem}" for problem in problems))
    return suite


def _cross_check(suite: Suite, to_run: bool) -> list[str]:
    problems = []
    for name, workload in suite.workloads.items():
        if workload.model not in suite.models:
            problems.append(
                f"workloads.{name}.model: no [models.{workload.model}]; {suggest(workload.model, suite.models)}"
            )
        problems += check_generate(workload.generate, f"workloads.{name}.generate")
        for unknown in sorted(set(workload.targets or ()) - set(known := built_in_targets() | suite.targets)):
            problems.append(f"workloads.{name}.targets: no target {unknown!r}; {suggest(unknown, known)}")
    for name, target in suite.targets.items():
        for unknown in sorted(set(target.workloads or ()) - set(suite.workloads)):
            problems.append(f"targets.{name}.workloads: no workload {unknown!r}; {suggest(unknown, suite.workloads)}")
        for key in (key for key in target.paths if not (key == "python" and suite.python)):
            if to_run and (written := getattr(target, key)) and not suite.path(written).exists():
                problems.append(f"targets.{name}.{key}: {written} does not exist; paths are relative to the suite file")
        requirements.parse(target.pins, f"targets.{name}.with")
    if to_run and not suite.python and (written := suite.reference.python) and not suite.path(written).exists():
        problems.append(f"reference.python: {written} does not exist; paths are relative to the suite file")
    requirements.parse(suite.reference.pins, "reference.with")
    return problems
