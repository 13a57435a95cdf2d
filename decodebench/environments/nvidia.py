"""The GPU that workers run on and its driver, as reported by NVIDIA's management library."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache as once
from typing import Any

import pynvml

from ..errors import CannotMeasure
from ..plan import Pins
from . import requirements

OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}  # for each major release of CUDA
# Left to itself CUDA puts the fastest card first. With this, a worker numbers them as the library and nvidia-smi do.
SAME_NUMBERS = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


@dataclass(frozen=True)
class Gpu:
    """A card, or one MIG instance of a card."""

    name: str
    uuid: str
    index: int  # of the card
    aliases: tuple[str, ...] = ()  # what else CUDA_VISIBLE_DEVICES may call it


@once
def gpu() -> Gpu | None:
    """The device that CUDA numbers 0 under CUDA_VISIBLE_DEVICES, which is where workers run."""
    devices = []
    with suppress(pynvml.NVMLError), _library():
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):  # a card that has failed, or that is another job's
                devices += _devices_of_card(index)
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return next(iter(devices), None)
    # CUDA stops at the first entry that names no device, so later ones never stand in for it.
    first = visible.partition(",")[0].strip()
    if first.isdecimal():
        return next((each for each in devices if each.index == int(first)), None)
    named = [each for each in devices if any(name.startswith(first) for name in (each.uuid, *each.aliases))]
    unambiguous = first.startswith(("GPU-", "MIG-")) and len({each.index for each in named}) == 1
    return named[0] if unambiguous else None


def gpus() -> list[str]:
    """The name of that GPU, if there is one."""
    return [found.name] if (found := gpu()) else []


@once
def driver() -> int | None:
    """The NVIDIA driver's major version, or None without one."""
    with suppress(pynvml.NVMLError), _library():
        return int(pynvml.nvmlSystemGetDriverVersion().partition(".")[0])
    return None


def has_tf32() -> bool:
    """Whether the GPU rounds fp32 products where a library allows it. Ampere was the first that does."""
    with suppress(pynvml.NVMLError), _library():
        major, _ = pynvml.nvmlDeviceGetCudaComputeCapability(_handle())
        return bool(major >= 8 and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0")
    return False


def free_memory() -> int | None:
    """The GPU's free memory in bytes, or None if the driver does not report it."""
    with suppress(pynvml.NVMLError), _library():
        return int(pynvml.nvmlDeviceGetMemoryInfo(_handle()).free)
    return None


def memory_held_by(pid: int) -> int | None:
    """A process's GPU memory in bytes. None where a container hides the process's id from the driver."""
    with suppress(pynvml.NVMLError), _library():
        users = pynvml.nvmlDeviceGetComputeRunningProcesses(_handle())
        return sum(each.usedGpuMemory or 0 for each in users if each.pid == pid) or None
    return None


def require_driver_for(lock: Pins) -> None:
    """Raises CannotMeasure if the driver is too old for the lock's CUDA, before gigabytes are installed in vain."""
    for package, pin in lock.items():
        if package.startswith("nvidia-cuda-runtime"):
            cuda, found = int((requirements.exact_version(pin) or "0").partition(".")[0]), driver()
            if found and found < OLDEST_DRIVER.get(cuda, 0):
                raise CannotMeasure(
                    f"this build is for CUDA {cuda}, which needs NVIDIA driver {OLDEST_DRIVER[cuda]} or later, and "
                    f"this machine has {found}; update the driver, or pin a release for an older CUDA with `with`"
                )


@contextmanager
def _library() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        pynvml.nvmlShutdown()


def _handle() -> Any:
    if (found := gpu()) is None:
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
    return pynvml.nvmlDeviceGetHandleByUUID(found.uuid)


def _devices_of_card(index: int) -> list[Gpu]:
    """The card itself, or its instances if MIG divides it."""
    card, divided = pynvml.nvmlDeviceGetHandleByIndex(index), False
    uuid = pynvml.nvmlDeviceGetUUID(card)
    with suppress(pynvml.NVMLError):  # most cards have no such mode
        divided = pynvml.nvmlDeviceGetMigMode(card)[0] == pynvml.NVML_DEVICE_MIG_ENABLE
    if not divided:
        return [Gpu(pynvml.nvmlDeviceGetName(card), uuid, index)]
    instances = []
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        with suppress(pynvml.NVMLError):  # an empty slot
            part = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot)
            path = f"MIG-{uuid}/{pynvml.nvmlDeviceGetGpuInstanceId(part)}/{pynvml.nvmlDeviceGetComputeInstanceId(part)}"
            instances.append(Gpu(pynvml.nvmlDeviceGetName(part), pynvml.nvmlDeviceGetUUID(part), index, (uuid, path)))
    return instances
