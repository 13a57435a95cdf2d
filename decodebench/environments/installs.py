"""The Python environments that workers run in, made by uv from the pins in pins/."""

import functools
import os
import platform
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from ..errors import CannotMeasure, UnfitPins
from ..plan import Pins
from ..support import cache, processes, progress
from ..support.bundled import PACKAGE
from ..support.scratch import scratch_folder
from . import bytecode, nvidia, requirements

PINS = PACKAGE / "environments/pins"
PYTHON = "3.11"  # the last that tflite-runtime was built for

# OpenVINO asks for the first, and works without it. The second is for a GPU alone, and takes 600 MB.
TELEMETRY, FOR_A_GPU = "openvino-telemetry", "triton"

# What an environment's own code can work with, and why.
_STEP_EXPORT = {"transformers": (">=4.52", "the step exporters need its cache classes and 4-D masks")}
RANGES = {
    "onnx-export": _STEP_EXPORT,
    "tflite-export": _STEP_EXPORT,
    "tensorflow": {"transformers": (">=4.38,<5", "older ones need Keras 2, and transformers 5 has no TensorFlow")},
}
# Old converters fail with current libraries without declaring it, so they get those of their time unless pinned.
# By environment: the converter, its releases and their companion pin. The first match is used.
COMPANIONS = {
    "ctranslate2-export": [("ctranslate2", "<4.7", "transformers==4.57.6")],
    "openvino-export": [("openvino", "<2025", "nncf==2.14.1"), ("openvino", "<2026.4", "nncf==2.19.0")],
}


@dataclass(frozen=True)
class Environment:
    """A way to start Python."""

    command: tuple[str, ...]
    key: str  # changes when the installed packages do
    remote: bool = False  # shares no files with the host
    emulated: bool = False
    isolated: bool = True  # from PYTHONPATH and the user's site-packages


def default_pins(name: str) -> Pins:
    return requirements.read(PINS / f"{name}.txt")


def named_pins(name: str) -> Pins:
    """The packages that pins/NAME.in lists, without their dependencies."""
    return requirements.read(PINS / f"{name}.in")


@functools.cache
def held_packages() -> frozenset[str]:
    return frozenset(package for path in PINS.glob("*.txt") for package in default_pins(path.stem))


def ensure(name: str, pins: Pins | None = None, extra: Pins | None = None, cuda: bool = False) -> Environment:
    """Installs the environment `name` if needed, with all of `extra` and those `pins` whose packages it contains."""
    lock = resolve(name, pins or {}, extra or {}, cuda)

    options = list(lock.source)
    if lock.installed:
        # Installing over an entry means that it was damaged, and uv's cache links to the very same files.
        options.append("--no-cache")

    def install(folder: Path) -> None:
        with progress.bar(f"Installing the {name} environment"):
            python = sys.executable if platform.python_version().startswith(f"{PYTHON}.") else PYTHON
            venv, listing = str(folder / "venv"), folder / "pins.txt"
            uv("venv", "--relocatable", "--no-project", "--python", python, venv)
            listing.write_text("\n".join(lock.pins.values()))
            uv("pip", "install", "--python", venv, "--no-deps", "-r", str(listing), *options)
            bytecode.borrow(folder)

    folder, _ = cache.folder("environments", lock.key, install)
    return Environment((str(folder / "venv/bin/python"),), lock.key)


def remote(command: list[str]) -> Environment:
    return Environment(tuple(command), "remote", remote=True, isolated=False)


@dataclass(frozen=True)
class Lock:
    pins: Pins  # every package, exactly
    source: list[str]  # uv's options for finding torch

    @property
    def key(self) -> str:
        return cache.digest(sorted(self.pins.values()), PYTHON, platform.machine())

    @property
    def installed(self) -> bool:
        return (cache.root() / "environments" / self.key).exists()


def resolve(name: str, pins: Pins, extra: Pins, cuda: bool = False) -> Lock:
    defaults = default_pins(name)
    changed = {package: pin for package, pin in pins.items() if package in defaults} | extra
    changed = {package: requirements.installable(pin) for package, pin in changed.items()}
    require_in_range(name, changed)
    named = named_pins(name)
    changed = {package: requirements.with_extras_of(named.get(package), pin) for package, pin in changed.items()}
    wanted = list((named | changed).values())

    def compile_lock() -> dict[str, Any]:
        try:
            return _compile(wanted, defaults, cuda)
        except CannotMeasure as error:
            # A release that exists, but lies outside the range that a converter states for itself.
            if name in RANGES and changed and "depends on" in str(error):
                raise UnfitPins(f"{name} cannot take {', '.join(changed.values())}: {error}", list(changed)) from error
            raise

    if all(requirements.exact_version(pin) for pin in changed.values()):
        key = cache.digest(wanted, defaults, cuda, _torch_sources(cuda), platform.machine(), cuda and nvidia.driver())
        found = cache.memo("locks", key, compile_lock)
    else:
        found = compile_lock()  # what a range means changes as releases appear
    if brought_in := {package: pins[package] for package in found["pins"] if package in pins.keys() - changed.keys()}:
        return resolve(name, pins, extra | brought_in, cuda)
    if companion := {
        package: pin for package, pin in _companion(name, found["pins"]).items() if package not in changed
    }:
        return resolve(name, pins, extra | companion, cuda)
    require_in_range(name, found["pins"])
    return Lock(found["pins"], _torch_sources(cuda)[found["source"]])


def _companion(name: str, lock: Pins) -> Pins:
    for converter, releases, companion in COMPANIONS.get(name, ()):
        version = requirements.exact_version(lock[converter])
        if version and SpecifierSet(releases).contains(version, prereleases=True):
            return requirements.parse([companion])
    return {}


def _compile(wanted: list[str], preferred: Pins, cuda: bool) -> dict[str, Any]:
    """Resolves `wanted` with uv. Packages keep their `preferred` pins unless the changes force them to move."""
    found: dict[str, Any] | None = None
    with scratch_folder() as folder:
        source, output = folder / "wanted.in", folder / "pins.txt"
        source.write_text("\n".join(wanted))
        choices = list(enumerate(_torch_sources(cuda)))
        for number, options in choices if "torch" in preferred else choices[-1:]:
            # Told to prefer torch's plain version, uv would pass over a CPU build and add gigabytes of CUDA.
            output.write_text("\n".join(pin for package, pin in preferred.items() if package != "torch"))
            try:
                uv("pip", "compile", "--python-version", PYTHON, str(source), "-o", str(output), *options)
            except CannotMeasure as error:
                failure = error
                continue
            pins = requirements.read(output)
            has_cuda = any(package.startswith("nvidia-") for package in pins)
            unwanted = (TELEMETRY,) if has_cuda else (TELEMETRY, FOR_A_GPU)
            found = {"pins": {name: pin for name, pin in pins.items() if name not in unwanted}, "source": number}
            if cuda or not has_cuda:
                break
    if found is None:
        raise failure
    return found


def _torch_sources(cuda: bool) -> list[list[str]]:
    """uv's options for finding torch, best first. On Linux the default index's torch brings gigabytes of CUDA."""
    if cuda:
        return [["--torch-backend", "auto"], []]
    links = [option for link in os.environ.get("PIP_FIND_LINKS", "").split() for option in ("--find-links", link)]
    cpu_index = ["--torch-backend", "cpu"]
    return [links, cpu_index, links] if links else [cpu_index, []]


def require_in_range(name: str, pins: Pins) -> None:
    for package, (accepted, why) in RANGES.get(name, {}).items():
        version = requirements.exact_version(pins[package]) if package in pins else None
        if version and not SpecifierSet(accepted).contains(version, prereleases=True):
            raise UnfitPins(f"needs {package}{accepted}, not {Requirement(pins[package])}: {why}", [package])


def uv_program() -> str:
    try:
        from uv import find_uv_bin
    except ImportError:
        raise CannotMeasure("installing an environment needs uv; `pip install uv`, or give --python") from None
    return find_uv_bin()


def uv(*arguments: str) -> str:
    variables = dict(os.environ)
    if index := os.environ.get("PIP_INDEX_URL"):  # uv reads none of pip's settings
        variables.setdefault("UV_DEFAULT_INDEX", index)
    done = processes.run([uv_program(), "--quiet", *arguments], cwd=PINS, env=variables)
    if done.returncode:
        raise CannotMeasure(f"the environment could not be installed: {processes.last_words(done.stderr)}")
    return done.stdout
