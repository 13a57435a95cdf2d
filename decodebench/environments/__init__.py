"""The Python environments that code under test runs in, and the workers that run there."""

from .installs import (
    PINS,
    PYTHON,
    Environment,
    Lock,
    default_pins,
    ensure,
    held_packages,
    remote,
    resolve,
    uv,
    uv_program,
)
from .interpreters import existing, key_of, look_again, provide
from .nvidia import gpus, require_driver_for
from .reference import for_reference, reference_key, reference_pins

__all__ = [
    "PINS",
    "PYTHON",
    "Environment",
    "Lock",
    "default_pins",
    "ensure",
    "existing",
    "for_reference",
    "gpus",
    "held_packages",
    "key_of",
    "look_again",
    "provide",
    "reference_key",
    "reference_pins",
    "remote",
    "require_driver_for",
    "resolve",
    "uv",
    "uv_program",
]
