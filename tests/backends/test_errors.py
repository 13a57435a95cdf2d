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
