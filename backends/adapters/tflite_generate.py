"""A .tflite file that contains a whole generate(): features or a prompt in, tokens out."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..clock import Clock
from ..errors import CannotMeasure, Unsupported
from ..instructions import COUNTER
from ..recorder import Recorder
from ..request import Output, Request
from .base import Adapter, require_plain_feed, require_short
from .tflite_runners import Model, Tensor

ACCEPTED = {
    "whisper": "one float32 input [1, mel bins, frames] and one integer output [sequences, length]",
    "opt": "the inputs ids and mask [1, length] and one integer output [sequences, length]",
}


class TFLiteGenerate(Adapter):
    def __init__(
        self, family: str, path: str, runtime: str, threads: int, settings: dict[str, Any] | None = None
    ) -> None:
        self._model = model = Model(path, runtime, threads, settings)
        self._signatures = [name for name in model.inputs if _fits(family, model.inputs[name], model.outputs[name])]
        if not self._signatures:
            for other in ACCEPTED:
                if any(_fits(other, model.inputs[name], model.outputs[name]) for name in model.inputs):
                    raise Unsupported(f"the file holds a model of the {other} family, not {family}")
            raise CannotMeasure(f"unknown signature. Found: {model.describe()}. Accepted: {ACCEPTED[family]}")

    def check(self, request: Request) -> None:
        require_plain_feed(request)
        require_short(request)
        if request.options.do_sample:
            raise Unsupported("a whole-generate file cannot be seeded, so it cannot honour do_sample")
        if len(request.prompts) > 1:
            raise Unsupported("a whole-generate file takes one item at a time, so it cannot honour batch_size")

    def decode(self, request: Request, recorder: Recorder | None = None, clock: Clock | None = None) -> list[Output]:
        signature, inputs = self._call(request)
        results = COUNTER.call("whole", (self._model, signature), lambda: self._model.run(signature, inputs))
        if clock:
            clock.forward_calls += 1
        start = request.width if request.family == "whisper" else inputs["ids"].shape[1]
        first, *later = (self._output(request, signature, start, result) for result in results)
        self.repeated = [output for output in later if output != first]
        return [first]

    def _output(self, request: Request, signature: str | None, start: int, result: dict[str, np.ndarray]) -> Output:
        (sequences,) = map(np.atleast_2d, result.values())
        prefix = sequences[0, :start].tolist() if request.family == "whisper" else None
        tokens, limit = sequences[:, start:].tolist(), self._baked_limit(signature, start)
        return Output(tokens, prefix=prefix, baked_limit=limit, unconfirmed_options=request.other_options)

    def locate(self, request: Request, recorder: Recorder) -> dict[str, Any]:
        """Always names the call as a suspect, since it returns only tokens and so never shows a NaN."""
        signature, inputs = self._call(request)
        return {"suspect": {"path": self._model.path, "signature": signature, "inputs": inputs}}

    def _baked_limit(self, signature: str | None, start: int) -> int | None:
        (output,) = self._model.outputs[signature].values()
        return output.shape[-1] - start if output.shape and output.shape[-1] > start else None

    def _call(self, request: Request) -> tuple[str | None, dict[str, np.ndarray]]:
        # Files in the wild often have one signature for each task.
        wanted = (f"serving_{request.generate.get('task')}", "serving_default")
        signature = next((name for name in wanted if name in self._signatures), self._signatures[0])
        tensors = self._model.inputs[signature]
        if request.features is None:
            ids, mask = request.padded(tensors["ids"].shape[1])
            return signature, {"ids": ids.astype(np.int32), "mask": mask.astype(np.int32)}
        ((name, tensor),) = tensors.items()
        if tensor.shape != request.features.shape:
            raise CannotMeasure(
                f"the file takes {list(tensor.shape)}, but the model's features are {list(request.features.shape)}"
            )
        return signature, {name: request.features}


def _fits(family: str, inputs: dict[str, Tensor], outputs: dict[str, Tensor]) -> bool:
    if [each.dtype.kind for each in outputs.values()] != ["i"]:
        return False
    if family == "opt":
        return set(inputs) == {"ids", "mask"}
    return [(each.dtype, len(each.shape)) for each in inputs.values()] == [(np.float32, 3)]
