"""Interpreters of the user's own. Nothing is installed into one, so it must already meet every pin."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache as remember
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ..errors import CannotMeasure, Unavailable
from ..plan import Pins
from ..support import cache
from .installs import PINS, Environment, default_pins, ensure, named_pins, require_in_range, resolve
from .workers import Worker

BUILDS = ("", "-gpu", "-cpu")  # onnxruntime-gpu meets a pin of onnxruntime
_MODULES = {"onnxruntime-gpu": "onnxruntime", "openai-whisper": "whisper", "pywhispercpp": "_pywhispercpp"}


@dataclass(frozen=True)
class Contents:
    """What an interpreter has installed."""

    versions: dict[str, str]  # by package
    origins: dict[str, list[str]]  # the URL that a package came from, in each of its spellings
    libraries: frozenset[str]  # the modules that it has, among the packages named in pins/*.in
    digest: str  # also changes with another build of a library, and with an edit to one

    def unmet(self, pins: Pins) -> list[str]:
        """For each pin that it does not meet, what it has instead."""
        problems = []
        for package, pin in pins.items():
            held = next((package + build for build in BUILDS if package + build in self.versions), None)
            if held is None:
                problems.append(f"{pin} (it imports no installed {package})")
            elif not self._meets(held, Requirement(pin)):
                problems.append(f"{pin} (it has {held} {self.versions[held]})")
        return problems

    def _meets(self, package: str, pin: Requirement) -> bool:
        if pin.url:
            return pin.url.partition("#")[0] in self.origins[package]
        with suppress(InvalidVersion):
            return pin.specifier.contains(self.versions[package], prereleases=True)
        return False


def module_of(package: str) -> str:
    return _MODULES.get(package, package.replace("-", "_"))


def contents_of(environment: Environment) -> Contents:
    """What the interpreter has installed. It is started once, and the answer is cached until `look_again`."""
    return _contents(replace(environment, key=""))


def look_again() -> None:
    """Clears the cached contents, since packages may have been installed since this process's last run."""
    _contents.cache_clear()


@remember
def _contents(environment: Environment) -> Contents:
    named = (package for path in sorted(PINS.glob("*.in")) for package in named_pins(path.stem))
    libraries = {module_of(package): module_of(package) if "-gpu" in package else package for package in named}
    with Worker(environment) as worker:
        found = worker.task("installed:describe", libraries=libraries)
    # Of two copies of a package, the first is imported.
    packages = {str(canonicalize_name(name)): rest for name, *rest in reversed(found["packages"])}
    return Contents(
        versions={name: version for name, (version, _) in packages.items()},
        origins={name: origins for name, (_, origins) in packages.items()},
        libraries=frozenset(found["libraries"]),
        digest=cache.digest(found["python"], sorted(packages.items()), sorted(found["libraries"].items())),
    )


def existing(python: Path) -> Environment:
    """A user's own interpreter."""
    environment = Environment((str(python),), "", isolated=False)
    return replace(environment, key=cache.digest(str(python), contents_of(environment).digest))


def require_pins(environment: Environment, pins: Pins, whose: str = "the interpreter") -> None:
    """Raises CannotMeasure unless the interpreter meets every pin, so that no pin only seems to be tested."""
    if pins and (unmet := contents_of(environment).unmet(pins)):
        raise CannotMeasure(
            f"{whose} does not meet {', '.join(unmet)}. Nothing is installed into it; install that, or change the pin"
        )


def require_imported(versions: dict[str, str], pins: Pins) -> None:
    """Raises CannotMeasure if a worker imported another release than a pin names, wherever it found that."""
    for package in pins.keys() & versions.keys():
        wanted = Requirement(pins[package]).specifier
        with suppress(InvalidVersion):
            # OpenVINO appends its build.
            if not wanted.contains(Version(versions[package].partition("-")[0]), prereleases=True):
                raise CannotMeasure(f"the target imported {package} {versions[package]}, and not {pins[package]}")


def require_packages(environment: Environment, name: str, packages: list[str]) -> None:
    """Raises Unsupported unless it has these packages or modules, and can do the work of the environment `name`."""
    contents = contents_of(environment)
    if missing := [package for package in packages if module_of(package) not in contents.libraries]:
        raise Unavailable(f"the interpreter has no {', '.join(missing)}, and --python installs nothing")
    require_in_range(name, {package: f"{package}=={version}" for package, version in contents.versions.items()})


def provide(name: str, pins: Pins, python: Path | None) -> Environment:
    """The environment `name` with the `pins` that apply to it, or `python` once it is checked as a substitute."""
    if python is None:
        return ensure(name, pins)
    environment, held = existing(python), default_pins(name)
    require_pins(environment, {package: pin for package, pin in pins.items() if package in held})
    require_packages(environment, name, list(named_pins(name)))
    return environment


def key_of(name: str, pins: Pins, python: Path | None) -> str:
    """The key of what `provide` gives. Nothing is installed."""
    return (provide(name, pins, python) if python else resolve(name, pins, {})).key
