"""A cell's identity: one hash of what ran. Two cells with the same one, on one machine, run at the same speed.

It covers nothing of the workload, the machine or decodebench, and no path but the files' base names, so that every
checkout of a commit gives the same.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import PurePath

from pydantic_core import to_json

from ..errors import CannotMeasure, Unsupported
from ..plan import Target
from ..schema import Footprint
from ..support import cache
from ..targets.base import backend_of


def plan_digest(target: Target) -> str | None:
    """A hash of the target's backend, keys, pins and environments. None if it cannot run here or has unseen parts."""
    backend = backend_of(target)
    if backend.unseen_parts or backend.obstacle():
        return None
    paths = {key: target.written.get(key) for key in backend.keys.paths}
    keys = target.keys | paths | {"workloads": None, "python": None}  # an interpreter is known by its packages
    pins = sorted(pin for package, pin in target.pins.items() if backend.keys.python or backend.uses(package))
    with suppress(CannotMeasure, Unsupported):
        return cache.digest(to_json([keys, pins, backend.environment_keys()]).decode())
    return None


def cell_identity(plan: str, versions: Mapping[str, str], footprint: Footprint, inputs: Collection[str]) -> str:
    """`plan` is the target's `plan_digest`, `versions` are the imported ones, and `inputs` name files to leave out."""
    files = [*footprint.checkpoint.files.items(), *footprint.target.files.items()]
    contents = {(PurePath(name).name, digest) for name, digest in files if name not in inputs}
    packages = {each for site in footprint.installed.values() for each in site.items()}
    return cache.digest(plan, sorted(versions.items()), sorted(contents), sorted(packages))
