"""The Python environments that code under test runs in, and the workers that run there."""

from .installs import (
    PINS,
    PYTHON,
    Environment,
    Lock,
    default_pins,
    ensure,
    existing,
    held_packages,
    remote,
    resolve,
    uv,
)
from .nvidia import gpus, require_driver_for

__all__ = [
    "PINS",
    "PYTHON",
    "Environment",
    "Lock",
    "default_pins",
    "ensure",
    "existing",
    "gpus",
    "held_packages",
    "remote",
    "require_driver_for",
    "resolve",
    "uv",
]
