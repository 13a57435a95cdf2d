"""From a suite file, its manifests and its options to a plan."""

from .file import Suite, load_suite

__all__ = ["Suite", "load_suite"]
