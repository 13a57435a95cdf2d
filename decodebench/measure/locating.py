"""Has a suspect graph call run again, op by op, to find where its values first go bad."""

from pathlib import Path
from typing import Any

from .. import environments
from ..environments.workers import Worker, code_digest
from ..schema import Origin
from ..support import cache, progress
from ..targets.launches import Launch


def locate(suspect: dict[str, Any], launch: Launch) -> Origin | None:
    """Always on this machine, and for TFLite on LiteRT: tflite-runtime does not keep a graph's inner tensors."""
    name = Path(suspect["path"]).name
    places = (value for value in launch.settings.values() if isinstance(value, Path))
    path = next(file for place in places for file in (place, place / name) if file.name == name and file.is_file())
    runtime, module = ("onnxruntime", "onnx_graph") if path.suffix == ".onnx" else ("litert", "tflite_graph")
    environment = environments.ensure(runtime)
    call = {"inputs": suspect["inputs"], "signature": suspect["signature"]}

    def search() -> Any:
        with progress.bar(f"Looking for the first bad op in {name}"), Worker(environment) as worker:
            return worker.task(f"locate.{module}:first_bad_op", path=str(path), **call)

    found = cache.memo(
        "replies", cache.digest(environment.key, code_digest("locate/*.py"), launch.artifacts, name, call), search
    )
    return Origin(**found) if found else None
