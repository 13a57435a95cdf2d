"""Folders that are loaded by path. The wheel holds them inside the package, and a checkout beside it."""

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = PACKAGE if (PACKAGE / "backends").is_dir() else PACKAGE.parent

WORKER_CODE = _ROOT / "backends"
BENCHMARKS = _ROOT / "benchmarks"
DASHBOARD = _ROOT / "dashboard"
EXAMPLE = PACKAGE / "example"  # the recorded store, which is inside the package in both

if TYPE_CHECKING:
    from backends import frames as frames
else:
    # The wire format is the one file that host and worker share.
    _spec = importlib.util.spec_from_file_location("decodebench.frames", WORKER_CODE / "frames.py")
    frames = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(frames)
