"""Makes a class of benchmarks for each cell that decodebench's asv plugin found.

asv starts a process for every value, so only the measuring imports more than the standard library.
"""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

TIMEOUT_S = 7 * 24 * 3600  # a run limits each decode itself


def _values(measurement: int) -> Any:
    """Kept in the folder that asv makes for `setup_cache`, which is every benchmark's working folder."""
    path = Path(f"values-{measurement}.json")
    if not path.exists():
        from decodebench.history.measuring import measure_current_commit

        path.write_text(json.dumps(measure_current_commit()))
    return json.loads(path.read_text())


def _measure_once(self: object) -> None:
    _values(0)


def _tracker(name: str, attributes: dict[str, Any]) -> Callable[..., Any]:
    def track(self: object, *parameter: str) -> Any:
        at = attributes["params"].index(parameter[0]) if parameter else 0
        # Rounds that are not interleaved share one `setup_cache`. Each must still get a measurement of its own.
        with Path(f"asked-{name}-{at}").open("ab") as tally:
            earlier_rounds = tally.tell()
            tally.write(b".")
        value = _values(earlier_rounds)[name][at]
        if isinstance(value, dict) and "error" in value:
            raise RuntimeError(f"could not be measured: {value['error']}")
        return value

    track.__dict__.update(attributes)
    return track


def classes(module: str) -> dict[str, type]:
    listing = os.environ.get("DECODEBENCH_ASV_BENCHMARKS")  # set by the plugin
    methods: dict[str, dict[str, Any]] = defaultdict(lambda: {"setup_cache": _measure_once, "timeout": TIMEOUT_S})
    for name, attributes in (json.loads(Path(listing).read_text()) if listing else {}).items():
        group, cell, method = name.split(".")
        if module.endswith(f".{group}"):
            methods[cell][method] = _tracker(name, attributes)
    return {cell: type(cell, (), own) for cell, own in methods.items()}
