"""Packages from conda-forge, for this machine or for an emulated one."""

import json
import platform
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from ..errors import CannotMeasure
from ..support import cache, processes, progress

INSTALLER = Path(__file__).with_name("conda_installer.py")


@dataclass(frozen=True)
class Packages:
    name: str
    subdir: str  # conda's name for the platform
    glibc: str  # the oldest that they must run on
    pins: tuple[str, ...]
    unwanted: tuple[str, ...] = ()  # dependencies to leave out; "*" is all
    trimmed: tuple[str, ...] = ()  # folders to remove


def for_this_machine(name: str, *pins: str, alone: bool = False) -> Packages:
    """The packages for this machine's platform. `alone` leaves out their dependencies."""
    subdir = "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
    return Packages(name, subdir, "2.28", pins, unwanted=("*",) * alone)


def releases(spec: str) -> list[str]:
    """The versions that have a build for this machine which fits the spec, such as "llama.cpp * cpu_*"."""
    with tempfile.TemporaryDirectory() as downloads:
        return _run(for_this_machine(spec.split()[0], spec), "listed", downloads)


def ensure(packages: Packages) -> tuple[Path, list[str]]:
    """Installs the packages if needed. Returns their folder in the cache, and the builds of the pinned ones."""
    key = cache.digest(asdict(packages))
    folder, facts = cache.folder("sysroots", key, lambda partial: {"builds": install(packages, partial / "prefix")})
    return folder / "prefix", facts["builds"]


def install(packages: Packages, prefix: Path) -> list[str]:
    """Installs in a subprocess: rattler needs an event loop, and its threads would go on writing after Ctrl-C.

    Downloads go to a temporary folder beside the prefix, so a killed install cannot affect the next.
    """
    with progress.bar(f"Installing {packages.name}"), tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        builds = _run(packages, "installed", downloads, prefix)
    for name in packages.trimmed:
        shutil.rmtree(prefix / name)
    return builds


def _run(packages: Packages, what: str, *folders: str | Path) -> list[str]:
    done = processes.run([sys.executable, "-P", INSTALLER, json.dumps(asdict(packages)), *folders])
    if done.returncode:
        why = processes.last_words(done.stderr, 300)
        raise CannotMeasure(f"{packages.name} could not be {what} from conda-forge: {why}")
    return done.stdout.split()
