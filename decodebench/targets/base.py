"""What decodebench needs to know of a backend."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, PositiveFloat, PositiveInt

from .. import environments
from ..environments import Environment, interpreters, requirements
from ..environments.memory import GPU, HOST, Need
from ..errors import Refused, Unavailable, Unsupported
from ..families.base import Family
from ..families.checkpoints import Checkpoint
from ..families.inputs import Inputs, Segment
from ..plan import Case, Pins, Target
from ..precisions import FINEST_FIRST
from ..support import cache
from ..support.registry import Registered, Registry
from ..support.validation import Table, suggest
from .exports import Exporter


def known_precision(name: str) -> str:
    """Returns the name, or raises ValueError if no backend has this precision."""
    known = dict.fromkeys(each for backend in BACKENDS.values() for each in backend.precisions)
    if name not in known:
        raise ValueError(f"there is no {name!r:.80}; {suggest(name, known)}")
    return name


Precision = Annotated[str, AfterValidator(known_precision)]


class Keys(Table):
    """The keys that every target takes. Their order is part of a suite's digest, so new ones go last."""

    paths: ClassVar[tuple[str, ...]] = ("requirements", "python", "features")  # the keys that name a file or folder

    backend: str
    precision: Precision = "fp32"
    pins: list[str] = Field(default=[], alias="with")
    requirements: str | None = None
    python: str | None = None
    threads: PositiveInt = 1
    timeout: PositiveFloat = 600
    workloads: list[str] | None = None
    features: str | None = None

    @property
    def own_file(self) -> str | None:
        """The team's own model file, folder or code that the target runs."""
        return None

    @property
    def own_files(self) -> list[str]:
        """`own_file`, and any other artifact or front end of the team's own."""
        others = (getattr(self, key, None) for key in ("artifact", "encoder_artifact", "features"))
        return list(dict.fromkeys(filter(None, (self.own_file, *others))))

    @property
    def computes_in(self) -> Precision:
        """The precision whose rounding noise the target is allowed."""
        return self.precision


class RuntimeKeys(Keys):
    settings: dict[str, Any] = {}  # the runtime's own arguments, in its own words


@dataclass(frozen=True)
class Launch:
    """Everything needed to start a target's worker."""

    environment: Environment
    adapter: str  # module:Class within backends/, or file.py:Class
    settings: dict[str, Any]  # for the adapter; paths are shared with the worker
    artifacts: dict[str, str] = field(default_factory=dict)  # name → SHA-256, of the files that run
    exporter_versions: dict[str, str] = field(default_factory=dict)
    own_artifact: bool = False
    programs: dict[str, str] = field(default_factory=dict)  # package → version, of those that the worker starts
    own_loop: bool | None = True  # it decodes without the NumPy decoder; None where only its worker can tell
    core: str | None = None
    encoder: "Launch | None" = None  # runs the encoder in this one's place
    threads: int = 1
    front_end: Path | None = None  # the team's own
    processes: bool = False  # its adapter has a `processor`, for its own ids, text and features
    variables: dict[str, str] = field(default_factory=dict)  # for the worker's environment
    packages: tuple[str, ...] | None = ()  # listed beside the libraries if they are imported; None for every one
    need: Need = field(default_factory=Need)
    watched: bool = False  # the files that its Python code opens are recorded
    places: tuple[Path, ...] = ()  # where non-Python opens are recorded too: the repository, then what the suite names

    def places_of_weights(self, inputs: Inputs) -> list[Path]:
        """The files and folders that the adapter is given, except the checkpoint's folder."""
        given = [*self.settings.values(), *(self.encoder.settings.values() if self.encoder else ())]
        return [each for each in given if isinstance(each, Path) and each != inputs.case.folder]


@dataclass(frozen=True)
class Obstacle:
    why: str
    fix: str = "change the target's settings"
    error: type[Unsupported] = Refused


NO_GPU = Obstacle(
    "no GPU: NVIDIA's driver shows none, or CUDA_VISIBLE_DEVICES hides them",
    "run it where `nvidia-smi` lists a GPU, and `decodebench merge` that store",
    Unavailable,
)


class Backend(Registered, ABC):
    """An instance is one target."""

    loop: ClassVar[str]  # who runs the decoding loop, for the docs
    keys_type: ClassVar[type[Keys]] = Keys
    precisions: ClassVar[tuple[str, ...]] = FINEST_FIRST
    libraries: ClassVar[tuple[str, ...]] = ()  # the packages that it tests, and that --with may pin
    from_conda_forge: ClassVar[dict[str, str]] = {}  # those that come from conda-forge, each with a spec of its builds
    variables: ClassVar[tuple[str, ...]] = ()  # prefixes of the environment variables that its runtime reads
    families: ClassVar[tuple[str, ...] | None] = None  # the model families that it takes, if not all
    built_in: ClassVar[bool] = True  # its name alone is a target
    by_default: ClassVar[bool] = False  # it runs where a suite names no targets
    exports: ClassVar[bool] = False  # it runs our export, unless it is given a file
    own_code: ClassVar[bool] = False  # it runs the team's code, so all of its requirements are installed
    takes_options: ClassVar[bool] = True  # if not, the workload's options only describe what the target already does
    serves: ClassVar[bool] = False  # it takes requests, several at a time
    hunted_settings: ClassVar[tuple[dict[str, Any], ...]] = ()  # settings that `hunt` tries; none may change the output
    bare_script: ClassVar[str | None] = None  # the template in hunt/templates that makes its call without us

    def __init__(self, target: Target) -> None:
        self.target = target
        self.keys = self.keys_type.model_validate(target.keys)

    @property
    @abstractmethod
    def runtime(self) -> str:
        """The environment that decodes, by the name of its pins."""

    @property
    def runtime_module(self) -> str:
        """The module that shows that an interpreter of the team's own has the runtime."""
        return self.runtime.replace("-", "_")

    @property
    def exporters(self) -> list[str]:
        """The environments that make its files."""
        return []

    @abstractmethod
    def launch(self, exporter: Exporter, inputs: Inputs, batch: list[Segment]) -> Launch:
        """Installs and exports what is missing."""

    def inputs_type(self, family: Family) -> type[Inputs]:
        """The Inputs class that prepares a model's items for this backend."""
        return Inputs

    def adapt(self, case: Case, family: Family) -> Case:
        """The case adjusted for this runtime's deliberate differences. `targets/dialects.py` has the helpers."""
        return case

    def adapt_to_files(self, case: Case, exporter: Exporter) -> Case:
        """In place of `adapt`, for a runtime that finds some of its defaults in the converted files."""
        return self.adapt(case, exporter.family)

    def variants(self) -> dict[str, dict[str, Any]]:
        """Other keys to try if it fails for no known cause. judge/explaining.py says what each name shows."""
        is_ours = not (self.own_code or self.keys.own_file or self.emulated)
        reduced = self.keys.precision != self.precisions[0]
        return {"full precision": {"precision": self.precisions[0]}} if is_ours and reduced else {}

    @property
    def blurs_stops(self) -> bool:
        """Whether a beam may show the first EOS id whichever one ended it, as in transformers' loop."""
        return False

    def baked_in(self, batch: list[Segment]) -> str:
        """A key for what the batch bakes into the model file. Batches with the same key share a launch."""
        return ""

    @property
    def bakes_options_in(self) -> bool:
        """Whether other options would need another file."""
        return False

    def obstacle(self) -> Obstacle | None:
        """Why the target cannot run on this machine, as far as is known without installing anything."""
        if self.keys.precision not in self.precisions:
            return Obstacle(f"{self.name} has no {self.keys.precision}; it takes {', '.join(self.precisions)}")
        return NO_GPU if self.device == "cuda" and not environments.gpus() else None

    def setup_obstacle(self) -> Obstacle | None:
        """Why what it needs could not be installed on this machine."""
        return None

    @property
    def emulated(self) -> bool:
        return False

    @property
    def device(self) -> Literal["cpu", "cuda", "board"]:
        """`device = "cuda"` among the runtime's settings means a GPU."""
        named = self.keys.settings.get("device") if isinstance(self.keys, RuntimeKeys) else None
        return "cuda" if str(named).partition(":")[0] == "cuda" else "cpu"

    @property
    def needs_cuda_torch(self) -> bool:
        return self.device == "cuda" and "torch" in environments.default_pins(self.runtime) and not self.own_code

    @property
    def loads_in(self) -> Precision:
        """The precision of its weights in memory."""
        return self.keys.precision

    def need(self, checkpoint: Checkpoint) -> Need:
        """The memory that its worker takes on this machine."""
        places: tuple[str, ...] = {"cpu": (HOST,), "cuda": (GPU,), "board": ()}[self.device]
        if self.own_code:  # it may load the model anywhere, or not at all
            places = (HOST, GPU) if environments.gpus() else (HOST,)
        what = f"{checkpoint.name} on {self.target.name}"
        return Need(what, checkpoint.parameters, self.loads_in, places, certain=not self.own_code)

    @property
    def runs_theirs(self) -> bool:
        """Whether it runs code or an interpreter of the team's own, which may use anything on this machine."""
        return self.own_code or bool(self.keys.python or self.keys.features)

    @property
    def is_the_teams(self) -> bool:
        """Whether the suite gives it code or an interpreter of the team's own. --python does not count."""
        return self.own_code or bool(self.keys.features or (self.keys.python and not self.target.python))

    @property
    def unseen_parts(self) -> bool:
        """Whether it runs on files that no footprint lists, such as a board's."""
        return False

    def require_architecture(self, arch: str) -> None:
        """Raises CannotMeasure if a worker on this architecture is not what the target stands for."""
        return

    def holds(self, package: str) -> bool:
        """Whether one of its environments contains the package by default."""
        names = (self.runtime, *self.exporters)
        return package in self.from_conda_forge or any(package in environments.default_pins(name) for name in names)

    def uses(self, package: str) -> bool:
        """Whether a pin of the package would reach this target."""
        return package in self.target.added or self.holds(package)

    def require_pins_in_use(self) -> None:
        """Raises Refused if the target's `with` names a library that it does not run, which would seem tested."""
        if self.runs_theirs:
            return
        written = requirements.parse(self.keys.pins)
        if idle := [pin for package, pin in written.items() if package in libraries() and not self.holds(package)]:
            raise Refused(f"{', '.join(idle)} would test nothing, since this target does not use it; remove the pin")

    def own_interpreter(self) -> Environment | None:
        return environments.existing(Path(self.keys.python)) if self.keys.python else None

    def environment(self) -> Environment:
        own = self.own_interpreter()
        if own is None:
            return self.install(self.target.pins)
        used = {package: pin for package, pin in self.pins_of_the_worker.items() if self.uses(package)}
        interpreters.require_pins(own, used, "the target's interpreter")
        if self.target.python and not (self.own_code or own.remote):
            interpreters.require_packages(own, self.runtime, [self.runtime_module])
        return own

    @property
    def pins_of_the_worker(self) -> Pins:
        """The target's pins, except those that only its exporters use or that come from conda-forge."""
        exported = {package for name in self.exporters for package in environments.default_pins(name)}
        only_exported = exported - {*environments.default_pins(self.runtime), self.runtime_module.replace("_", "-")}
        pins = self.target.pins
        return {package: pins[package] for package in pins if package not in (*only_exported, *self.from_conda_forge)}

    def install(self, pins: Pins) -> Environment:
        if self.device == "cuda":
            lock = environments.resolve(self.runtime, self.runtime_pins(pins), self.target.added, self.needs_cuda_torch)
            environments.require_driver_for(lock.pins)
        return environments.ensure(self.runtime, self.runtime_pins(pins), self.target.added, self.needs_cuda_torch)

    def runtime_pins(self, pins: Pins) -> Pins:
        """The pins, under the package names that the runtime's environment uses."""
        return pins

    def environment_keys(self) -> list[str]:
        """Keys that change with any package that the target would run on. Nothing is installed."""
        pins = self.target.pins
        keys = [environments.key_of(name, pins, self.target.python) for name in self.exporters]
        if own := self.own_interpreter():
            return [*keys, interpreters.contents_of(own).digest]  # its own key would also depend on its path
        lock = environments.resolve(self.runtime, self.runtime_pins(pins), self.target.added, self.needs_cuda_torch)
        return [*keys, lock.key]


BACKENDS = Registry[Backend](__package__)


def backend_of(target: Target) -> Backend:
    return BACKENDS[target.backend](target)


def libraries() -> list[str]:
    """The packages that some backend tests."""
    return list(dict.fromkeys(each for backend in BACKENDS.values() for each in backend.libraries))


def weight_digests(inputs: Inputs) -> dict[str, str]:
    return {path.name: cache.file_digest(path) for path in inputs.family.checkpoint.weights}
