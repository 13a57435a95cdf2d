"""Adds up the time that a worker spends in its runtime's own call: `run` in ONNX Runtime, `Invoke` in TFLite."""

import sys
from time import perf_counter
from typing import Any


def take() -> float:
    """The seconds since the last call. The first call starts the clock."""
    if "onnxruntime" in sys.modules:
        owner, name = sys.modules["onnxruntime"].InferenceSession, "run"
    else:
        owner, name = sys.modules["ai_edge_litert.interpreter"]._interpreter_wrapper.InterpreterWrapper, "Invoke"
    if not hasattr(owner, "seconds"):
        original = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            start = perf_counter()
            result = original(*arguments)
            owner.seconds += perf_counter() - start
            return result

        setattr(owner, name, timed)
    seconds, owner.seconds = getattr(owner, "seconds", 0.0), 0.0
    return seconds
