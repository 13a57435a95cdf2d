"""This machine's GPUs and their driver, as nvidia-smi tells them."""

from functools import cache as once

from ..errors import CannotMeasure
from ..plan import Pins
from ..support import processes
from . import requirements

OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}  # for each major release of CUDA


def _query(field: str) -> list[str]:
    try:
        listed = processes.run(["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"])
    except OSError:
        return []
    return [] if listed.returncode else listed.stdout.splitlines()


@once
def gpus() -> list[str]:
    return _query("name")


@once
def driver() -> int | None:
    major = next(iter(_query("driver_version")), "").partition(".")[0]
    return int(major) if major.isdigit() else None


def require_driver_for(lock: Pins) -> None:
    """Before gigabytes are installed that could only report that there is no GPU."""
    for package, pin in lock.items():
        if package.startswith("nvidia-cuda-runtime"):
            cuda, found = int((requirements.exact_version(pin) or "0").partition(".")[0]), driver()
            if found and found < OLDEST_DRIVER.get(cuda, 0):
                raise CannotMeasure(
                    f"this build is for CUDA {cuda}, which needs NVIDIA driver {OLDEST_DRIVER[cuda]} or later, and "
                    f"this machine has {found}; update the driver, or pin a release for an older CUDA with `with`"
                )
