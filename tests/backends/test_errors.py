"""A refusal of the set-up is an error, and any other exception a fault of the code under test."""

import importlib

import pytest

from backends.errors import CannotMeasure, Fault, under_test
from decodebench import errors


def test_pickled_weights_on_an_old_torch(workers, models):
    with pytest.raises(errors.CannotMeasure, match=r"the set-up is at fault.*model\.safetensors, or pin torch>=2\.6 "):
        workers("torch")("set_ups.py:load_on_old_torch", folder=str(models / "opt-post-norm"))
    assert workers("torch")("set_ups.py:load_on_old_torch", folder=str(models / "opt")) == "torch.float32"


def test_a_package_that_is_not_installed():
    with pytest.raises(CannotMeasure, match="add the package that holds absent_package"), under_test():
        try:
            importlib.import_module("absent_package")
        except ImportError as error:
            raise RuntimeError("Failed to import a model") from error
    with pytest.raises(CannotMeasure, match="add the package that is asked for"), under_test():
        raise ImportError("This needs Accelerate: `pip install accelerate`")


def test_a_package_that_is_broken_within():
    with pytest.raises(Fault, match=r"json\.absent"), under_test():
        importlib.import_module("json.absent")
    with pytest.raises(Fault, match="cannot import name"), under_test():
        from json import absent  # noqa: F401


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("CUDA error: no kernel image is available for execution on the device", CannotMeasure),
        ("CUDA out of memory. Tried to allocate 2.00 GiB", CannotMeasure),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", CannotMeasure),
        ("CUDNN failure 3007: CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH", CannotMeasure),
        ("CUDA failure 35: CUDA driver version is insufficient for CUDA runtime version", CannotMeasure),
        ("Available memory of 1024 is smaller than requested bytes of 4096", CannotMeasure),
        ("CUDA error: device-side assert triggered", Fault),
        ("CUDA error: an illegal memory access was encountered", Fault),
    ],
)
def test_a_limit_of_the_gpu_is_no_fault_of_the_code(said, kind):
    with pytest.raises(kind), under_test():
        raise RuntimeError(said)
