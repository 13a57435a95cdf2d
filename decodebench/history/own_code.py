"""An interpreter for the host code of another commit of decodebench itself."""

import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from .. import environments
from ..environments import requirements
from ..errors import CannotMeasure
from ..support import cache


def python_for(checkout: Path) -> str:
    """The current interpreter if it satisfies the commit's pins, or else a cached one with its dependencies."""
    try:
        needed = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["dependencies"]
        constraints = requirements.read(checkout / "constraints.txt")
    except (OSError, ValueError, KeyError) as error:
        raise CannotMeasure(f"the commit does not list its dependencies: {error}") from error
    has_needed = all(_holds(pin, if_absent=False) for pin in needed)
    if has_needed and all(_holds(pin, if_absent=True) for pin in constraints.values()):
        return sys.executable

    def install(folder: Path) -> None:
        venv, pins = str(folder / "venv"), str(checkout / "constraints.txt")
        environments.uv("venv", "--relocatable", "--no-project", "--python", sys.executable, venv)
        environments.uv("pip", "install", "--python", venv, "--compile-bytecode", "--constraint", pins, *needed)

    folder, _ = cache.folder("environments", cache.digest("host", needed, constraints, sys.version), install)
    return str(folder / "venv/bin/python")


def _holds(pin: str, if_absent: bool) -> bool:
    requirement = Requirement(pin)
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return if_absent
