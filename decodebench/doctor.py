"""Which targets can run on this machine, why not, and the fix."""

import shutil
from typing import Literal

from . import environments
from .environments import arm
from .environments.requirements import Pins
from .environments.workers import Worker
from .errors import CannotMeasure, Unsupported
from .schema import Record
from .suite.file import Suite, Target
from .targets.launches import environment_names, obstacle


class Diagnosis(Record):
    target: str
    state: Literal["ready", "cannot run"]
    detail: str
    fix: str | None = None


def diagnose(suite: Suite, name: str, overrides: Pins) -> Diagnosis:
    """Resolves the target's pins and starts any interpreter of the user's own, but installs nothing."""
    target = suite.target(name)

    def cannot(why: str, fix: str) -> Diagnosis:
        return Diagnosis(target=name, state="cannot run", detail=why, fix=fix)

    if why := obstacle(target):
        gpu = "run it where `nvidia-smi` lists a GPU, and `decodebench merge` that store"
        return cannot(why, gpu if why.startswith("no GPU") else "change the target's settings")
    emulated = target.backend == "tflite-arm" and not (target.launch or target.python or arm.is_native())
    own_qemu = shutil.which("qemu-aarch64-static") or shutil.which("qemu-aarch64")
    if emulated and not (target.sysroot and own_qemu) and (why := arm.obstacle()):
        return cannot(why, arm.HOW_TO_INSTALL)
    names = environment_names(target)
    details = ["under QEMU"] * emulated
    if target.launch or target.python:
        try:
            details.append(_own_interpreter(suite, target, names.pop(0)))
        except CannotMeasure as error:
            return cannot(str(error), "check that the command starts a Python with NumPy and the backend's runtime")
    pins = suite.target_pins(target) | overrides
    try:
        locks = {each: environments.resolve(each, pins, {}, target.backend == "torch-cuda") for each in names}
    except Unsupported as error:
        return cannot(str(error), "change the pin, or leave this target out with -t")
    except CannotMeasure as error:
        return cannot(str(error), "check the pins and the network")
    if missing := [each for each, lock in locks.items() if not lock.installed and not (emulated and each == names[0])]:
        details.append(f"the first run installs the environments {', '.join(missing)}")
    return Diagnosis(target=name, state="ready", detail="; ".join(details) or "installed")


def _own_interpreter(suite: Suite, target: Target, name: str) -> str:
    if target.launch:
        environment = environments.remote(target.launch_command)
    else:
        environment = environments.existing(suite.path(target.python or ""))
    module = {"litert": "ai_edge_litert", "onnxruntime-cuda": "onnxruntime"}.get(name, name.replace("-", "_"))
    with Worker(environment) as worker:
        version = worker.task("versions:version_of", module="numpy" if target.plugin else module)
        return f"{version} on {worker.hello['arch']}"
