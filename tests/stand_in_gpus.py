"""A machine with GPUs, as far as NVIDIA's management library can tell. tests/inside/nvml.c lists its cards."""

import ctypes
import subprocess
from pathlib import Path

import pytest

from decodebench.environments import nvidia
from decodebench.measure.provenance import this_machine
from decodebench.runner.surroundings import _installed


def forget_the_machine():
    for remembered in (nvidia.gpu, nvidia.driver, this_machine, _installed):
        remembered.cache_clear()


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    path = tmp_path_factory.mktemp("driver") / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).parent / "inside/nvml.c", "-o", path], check=True)
    return ctypes.CDLL(path)


@pytest.fixture
def stand_in_gpus(nvml_library, monkeypatch):
    """Call it to give this process GPUs. `visible` is CUDA_VISIBLE_DEVICES, and `free` their bytes of memory."""

    def install(visible=None, driver="580.65.06", free=0):
        monkeypatch.setattr("pynvml.nvmlLib", nvml_library)
        monkeypatch.setattr("pynvml._nvmlGetFunctionPointer_cache", {})
        for name, value in (("CUDA_VISIBLE_DEVICES", visible), ("STAND_IN_DRIVER", driver), ("STAND_IN_FREE", free)):
            monkeypatch.delenv(name, raising=False)
            if value is not None:
                monkeypatch.setenv(name, str(value))
        forget_the_machine()

    yield install
    forget_the_machine()
