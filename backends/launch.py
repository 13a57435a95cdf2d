"""Start a worker: `python launch.py`. The package is loaded by path, so its parent's names shadow nothing."""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("backends", folder / "__init__.py")
    assert spec is not None
    sys.modules["backends"] = importlib.util.module_from_spec(spec)
    importlib.import_module("backends.worker").main()
