"""Folders that are loaded by path. They are inside the package in a wheel, and beside it in a checkout."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = PACKAGE if (PACKAGE / "backends").is_dir() else PACKAGE.parent

WORKER_CODE = _ROOT / "backends"
BENCHMARKS = _ROOT / "benchmarks"
DASHBOARD = _ROOT / "dashboard"
EXAMPLE = PACKAGE / "example"  # the recorded store, which is inside the package in both


def _shared(file: str) -> ModuleType:
    """Loads a file of the workers' as a submodule of this one, where pickle and pydantic can find its classes."""
    spec = importlib.util.spec_from_file_location(f"{__name__}.{Path(file).stem}", WORKER_CODE / file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


# Host and workers share only the wire format and the generation options.
if TYPE_CHECKING:
    from backends import frames as frames
    from backends.decoder import options as options
else:
    frames, options = _shared("frames.py"), _shared("decoder/options.py")
