"""Which targets can run on this machine, why not, and the fix."""

from typing import Literal

from . import environments
from .environments.workers import Worker
from .errors import CannotMeasure, Unsupported
from .plan import Target
from .schema import Record
from .targets.base import Backend, Obstacle, backend_of


class Diagnosis(Record):
    target: str
    state: Literal["ready", "cannot run"]
    detail: str
    fix: str | None = None


def diagnose(target: Target) -> Diagnosis:
    """Resolves the target's pins and starts any interpreter of the user's own, but installs nothing."""
    backend = backend_of(target)
    found = backend.obstacle() or backend.setup_obstacle() or _examine(backend)
    if isinstance(found, Obstacle):
        return Diagnosis(target=target.name, state="cannot run", detail=found.why, fix=found.fix)
    return Diagnosis(target=target.name, state="ready", detail="; ".join(found) or "installed")


def _examine(backend: Backend) -> list[str] | Obstacle:
    details = ["under QEMU"] if backend.emulated else []
    if backend.device == "cuda":
        details += [f"on the {name}" for name in environments.gpus()]
    try:
        if own := backend.own_interpreter():
            with Worker(backend.environment()) as worker:
                version = worker.task("versions:version_of", module=backend.runtime_module)
                details.append(f"{version} on {worker.hello['arch']}")
        if python := backend.target.python:
            for name in backend.exporters:
                environments.provide(name, backend.target.pins, python)
            return details
    except (CannotMeasure, Unsupported) as error:
        return Obstacle(str(error), "check that the command starts a Python with NumPy and the backend's runtime")
    names = backend.exporters if own else [backend.runtime, *backend.exporters]
    try:
        locks = {name: environments.resolve(name, backend.target.pins, {}, backend.needs_cuda_torch) for name in names}
    except Unsupported as error:
        return Obstacle(str(error), "change the pin, or leave this target out with -t")
    except CannotMeasure as error:
        return Obstacle(str(error), "check the pins and the network")
    if backend.emulated:
        del locks[backend.runtime]  # it is installed for another architecture, in a place of its own
    if missing := [name for name, lock in locks.items() if not lock.installed]:
        details.append(f"the first run installs the environments {', '.join(missing)}")
    return details
