"""Has a suspect graph call run again, op by op, to find where its values first go bad."""

from pathlib import Path
from typing import Any

from .. import environments
from ..environments.workers import Worker, code_digest
from ..errors import CannotMeasure, Unsupported
from ..schema import Options, Origin, Trace
from ..schema.paths import best
from ..support import cache, progress
from ..targets.base import Launch
from .replies import Replies


def went_astray(trace: Trace, expected: Trace | None, options: Options) -> bool:
    """Whether the decode failed, has unusable scores, or differs from the reference's."""
    stages = (stage for step in trace.steps for stage in step.stages)
    if trace.error or any(stage.nan or stage.posinf or stage.empty_rows for stage in stages):
        return True
    if expected is None:
        return False
    other_prefix = trace.prefix and expected.prefix and trace.prefix != expected.prefix
    return bool(other_prefix) or best(trace, options) != best(expected, options)


def locate(suspect: dict[str, Any], launch: Launch, replies: Replies, python: Path | None = None) -> Origin | None:
    """Finds the first bad op, on this machine. TFLite runs on LiteRT, as tflite-runtime drops inner tensors."""
    name = Path(suspect["path"]).name
    places = (value for value in launch.settings.values() if isinstance(value, Path))
    path = next(file for place in places for file in (place, place / name) if file.name == name and file.is_file())
    runtime, module = ("onnxruntime", "onnx_graph") if path.suffix == ".onnx" else ("litert", "tflite_graph")
    try:
        environment = environments.provide(runtime, {}, python)
    except Unsupported as error:
        raise CannotMeasure(str(error)) from error
    call = {"inputs": suspect["inputs"], "signature": suspect["signature"]}

    def search() -> Any:
        with progress.bar(f"Looking for the first bad op in {name}"), Worker(environment) as worker:
            return worker.task(f"locate.{module}:first_bad_op", path=str(path), **call)

    found = replies.get(cache.digest(environment.key, code_digest("locate/*.py"), launch.artifacts, name, call), search)
    return Origin(**found) if found else None
