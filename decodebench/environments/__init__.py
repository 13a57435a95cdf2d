"""The Python environments that code under test runs in, and the workers that run there."""

from .installs import (
    PINS,
    PYTHON,
    Environment,
    Lock,
    default_pins,
    ensure,
    existing,
    gpus,
    held_packages,
    remote,
    resolve,
    uv,
)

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
    "resolve",
    "uv",
]
