"""Suite files: what to decode, and where. docs/suites.md describes every key."""

import os
import shlex
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ..defaults import DEFAULT_FILE
from ..environments import requirements
from ..environments.arm import CORES
from ..errors import UsageError
from ..judge.tolerances import Tolerances
from ..support import cache
from ..support.bundled import PACKAGE
from ..support.validation import Table, read_text, suggest, validated
from .options import check_generate

BUILT_IN = PACKAGE / "suites"
SAMPLING_S = 5.0

Backend = Literal["torch-cpu", "torch-cuda", "tensorflow", "onnxruntime", "tflite-x86", "tflite-arm", "plugin"]
Precision = Literal["fp32", "fp16", "bf16", "int8"]

_TFLITE = ("tflite-x86", "tflite-arm")
# The keys that only some backends take.
BACKEND_KEYS: dict[str, tuple[str, ...]] = {
    "attention": ("torch-cpu", "torch-cuda"),
    "provider": ("onnxruntime",),
    **dict.fromkeys(("artifact", "granularity"), ("onnxruntime", *_TFLITE)),
    **dict.fromkeys(("runtime", "graph", "keep_inf", "force_fp16"), _TFLITE),
    **dict.fromkeys(("core", "sysroot", "launch", "encoder"), ("tflite-arm",)),
    **dict.fromkeys(("plugin", "settings"), ("plugin",)),
}


class Model(Table):
    source: str
    revision: str | None = None


class Workload(Table):
    model: str
    inputs: str | None = None
    prompts: list[str | list[NonNegativeInt]] | str | None = None
    generate: dict[str, Any] = {}
    batch_size: PositiveInt = 1
    seed: NonNegativeInt = 0
    feed: Literal["ids", "embeds"] = "ids"
    attention_mask: bool = True

    @model_validator(mode="after")
    def _has_items(self) -> Self:
        if (self.inputs is None) == (self.prompts is None) or self.prompts == []:
            raise ValueError("give either `inputs` (audio, for Whisper) or at least one of `prompts` (for OPT)")
        return self


class Target(Table):
    backend: Backend
    precision: Precision = "fp32"
    pins: list[str] = Field(default=[], alias="with")
    requirements: str | None = None
    python: str | None = None
    threads: PositiveInt = 1
    timeout: PositiveFloat = 600
    workloads: list[str] | None = None
    attention: Literal["eager", "sdpa"] | None = None
    provider: Literal["cpu", "cuda"] = "cpu"
    artifact: str | None = None
    granularity: Literal["tensor", "channel"] | None = None
    runtime: Literal["litert", "tflite-runtime"] = "litert"
    graph: Literal["steps", "generate"] = "steps"
    keep_inf: bool = False
    force_fp16: bool = False
    core: str | None = None
    sysroot: str | None = None
    launch: list[str] | str | None = None
    encoder: Literal["host", "arm"] | None = None
    plugin: str | None = None
    settings: dict[str, Any] = {}

    @model_validator(mode="after")
    def _keys_fit(self) -> Self:
        given = self.model_fields_set
        for key in sorted(given & set(BACKEND_KEYS)):
            if self.backend not in BACKEND_KEYS[key]:
                raise ValueError(f"`{key}` is for {', '.join(BACKEND_KEYS[key])}; remove it or change `backend`")
        conflicts = [
            (self.backend == "plugin" and not self.plugin, 'name the plugin\'s file: plugin = "my_backend.py"'),
            (self.granularity and self.precision != "int8", '`granularity` needs precision = "int8"'),
            (self.keep_inf and self.graph != "generate", '`keep_inf` needs graph = "generate"'),
            (
                self.artifact and (self.keep_inf or self.granularity),
                "an `artifact` is not converted again; remove `keep_inf` and `granularity`",
            ),
            (self.force_fp16 and self.runtime != "litert", '`force_fp16` needs runtime = "litert"'),
            (
                self.encoder == "host" and self.whole_graph,
                "a whole-generate file runs its own encoder; remove `encoder`",
            ),
            (self.core and self.core not in CORES, f"`core` must be one of {', '.join(CORES)}"),
            (
                self.launch and given & {"core", "sysroot", "python"},
                "`launch` replaces `core`, `sysroot` and `python`; remove them",
            ),
        ]
        for holds, message in conflicts:
            if holds:
                raise ValueError(message)
        return self

    @property
    def whole_graph(self) -> bool:
        return self.backend in _TFLITE and (self.graph == "generate" or self.artifact is not None)

    @property
    def launch_command(self) -> list[str]:
        return shlex.split(self.launch) if isinstance(self.launch, str) else self.launch or []


class Reference(Table):
    pins: list[str] = Field(default=[], alias="with")
    device: Literal["cpu", "cuda"] = "cpu"
    timeout: PositiveFloat = 3600


class Timing(Table):
    samples: NonNegativeInt = 3  # in each process
    processes: PositiveInt = 1
    items: PositiveInt = 8  # only the first so many are timed

    def samples_of(self, decode_s: float) -> int:
        """Unless the suite names a count, slow decodes get fewer: each already averages over the machine's noise."""
        if "samples" in self.model_fields_set:
            return self.samples
        return max(1, sum(count * decode_s <= SAMPLING_S for count in range(1, self.samples + 1)))


class SuiteFile(Table):
    models: Annotated[dict[str, Model], Field(min_length=1)]
    workloads: Annotated[dict[str, Workload], Field(min_length=1)]
    targets: dict[str, Target] = {}
    reference: Reference = Reference()
    tolerances: Tolerances = Tolerances()
    timing: Timing = Timing()
    signoff: dict[str, Any] = {}  # read when a report is made


BUILT_IN_TARGETS = {name: Target(backend=name) for name in get_args(Backend) if name != "plugin"}


class Suite(SuiteFile):
    """A suite file that has been found and checked."""

    file: Path
    built_in: bool

    @property
    def name(self) -> str:
        """As `decodebench run` takes it from the current folder."""
        return self.file.stem if self.built_in else os.path.relpath(self.file)

    @property
    def project(self) -> Path:
        """The folder whose commit is under test."""
        return Path.cwd() if self.built_in else self.file.parent

    @property
    def digest(self) -> str:
        """Of what is measured: comments, layout and the sign-off policy do not count."""
        return cache.digest(self.model_dump(exclude={"file", "built_in", "signoff"}, exclude_defaults=True))

    @property
    def default_targets(self) -> dict[str, Target]:
        return self.targets or BUILT_IN_TARGETS

    def path(self, written: str) -> Path:
        # Not resolved: a virtual environment's python is a link that must not be followed.
        return Path(os.path.normpath(self.file.parent / Path(written).expanduser()))

    def target(self, name: str) -> Target:
        known = BUILT_IN_TARGETS | self.targets
        if name not in known:
            raise UsageError(f"{self.name} has no target {name!r}; {suggest(name, known)}")
        return known[name]

    def target_pins(self, target: Target) -> requirements.Pins:
        listed = requirements.read(self.path(target.requirements)) if target.requirements else {}
        return listed | requirements.parse(target.pins, "with")

    def added_packages(self, target: Target, held: Collection[str]) -> set[str]:
        """A plugin brings its own needs. Other targets add only what their `with` names and `held` lacks."""
        if target.plugin:
            return set(self.target_pins(target))
        return {package for package in requirements.parse(target.pins) if package not in held}


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_suite(name: str | Path | None = None, *, to_run: bool = True) -> Suite:
    """A file or a built-in name. By default decodebench.toml, else `quick`. Only a run needs targets' files."""
    if name is None:
        name = DEFAULT_FILE if Path(DEFAULT_FILE).exists() else "quick"
    built_in = not Path(name).is_file() and name in built_in_names()
    path = BUILT_IN / f"{name}.toml" if built_in else Path(name).absolute()
    if not path.is_file():
        raise UsageError(f"{name} is neither a file nor a built-in suite ({', '.join(built_in_names())})")
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{name} is not valid TOML: {error}") from None
    suite = Suite(**dict(validated(SuiteFile, table, str(name))), file=path, built_in=built_in)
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
    for name, target in suite.targets.items():
        for unknown in sorted(set(target.workloads or ()) - set(suite.workloads)):
            problems.append(f"targets.{name}.workloads: no workload {unknown!r}; {suggest(unknown, suite.workloads)}")
        for key in ("requirements", "python", "artifact", "sysroot", "plugin"):
            if to_run and (written := getattr(target, key)) and not suite.path(written).exists():
                problems.append(f"targets.{name}.{key}: {written} does not exist; paths are relative to the suite file")
        requirements.parse(target.pins, f"targets.{name}.with")
    requirements.parse(suite.reference.pins, "reference.with")
    return problems
