"""TFLite over the project's own step export.

Shapes are static: a signature takes one item, a full cache and a fixed number of new tokens, and any other
number of tokens is fed in pieces.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from ..decoder.loop import Inference
from ..errors import Unsupported
from ..instructions import COUNTER
from ..request import Request
from .slots import SlotInference
from .stepped import Stepped
from .tflite_runners import ForcedFp16Model, Model

FEWEST_FOR_WIDE = 3  # below this many tokens, single steps are faster than one padded call


class TFLiteSteps(Stepped):
    def __init__(
        self,
        decoder: str,
        encoder: str | None,
        runtime: str,
        threads: int,
        force_fp16: bool,
        emulated: bool,
        settings: dict[str, Any] | None = None,
    ) -> None:
        kind = ForcedFp16Model if force_fp16 else Model
        self._open, self._encoder_path = lambda path: kind(path, runtime, threads, settings), encoder
        self.arithmetic = {"compute": "fp16"} if force_fp16 else {}
        self.decoder, self._emulated = self._open(decoder), emulated

    @cached_property
    def widest(self) -> int:
        """The most tokens to feed in one call. Padding is cheap on real hardware, but not on an emulator."""
        return 1 if self._emulated else max(inputs["ids"].shape[1] for inputs in self.decoder.inputs.values())

    @cached_property
    def _encoder(self) -> Model:
        return self._open(self._encoder_path)

    def run(
        self,
        part: str,
        model: Model,
        signature: str | None,
        inputs: dict[str, np.ndarray],
        changed: dict[str, slice] | None = None,
    ) -> dict[str, np.ndarray]:
        def call() -> dict[str, np.ndarray]:
            return model.rerun(signature, inputs, changed) if signature and changed else model.run(signature, inputs)

        outputs = COUNTER.call(part, (model, signature), call)[0]
        self.examine(list(outputs.values()), model.path, inputs, signature)
        return outputs

    def encode(self, request: Request) -> list[np.ndarray]:
        assert request.features is not None
        each = [self.run("encoder", self._encoder, "encode", {"features": item[None]}) for item in request.features]
        return [_joined([outputs[f"cross_{number}"] for outputs in each]) for number in range(len(each[0]))]

    def inference(self, request: Request, encoded: list[np.ndarray]) -> Inference:
        return _Inference(self, len(request.prompts), encoded)


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


class _Inference(SlotInference):
    def __init__(self, adapter: TFLiteSteps, items: int, encoded: list[np.ndarray]) -> None:
        super().__init__()
        self._adapter = adapter
        shapes = {name: each.shape for name, each in adapter.decoder.inputs["step_1"].items() if "past_" in name}
        self._slots = shapes["past_0"][0]
        # Zeros, since a masked slot is still multiplied by its weight of 0.
        self._caches = [{name: np.zeros(shape, np.float32) for name, shape in shapes.items()} for _ in range(items)]
        self._cross = [{f"cross_{n}": array[item, None] for n, array in enumerate(encoded)} for item in range(items)]
        self._held: dict[int, tuple[int, int]] = {}  # width → the item cached in that signature, and its used slots

    def feed(self, ids: np.ndarray, positions: np.ndarray, visible: np.ndarray, wanted: int) -> np.ndarray:
        results = []
        for item in range(len(ids)):
            logits, done = [], 0
            while done < ids.shape[1]:
                width = self._adapter.widest if ids.shape[1] - done >= FEWEST_FOR_WIDE else 1
                piece = slice(done, done + width)
                seen = visible[item, piece, : self.used + done + width]
                logits.append(
                    self._piece(item, width, self.used + done, ids[item, piece], positions[item, piece], seen)
                )
                logits, done = logits[-wanted:], done + width
            results.append(_joined(logits)[None, -wanted:])
        return _joined(results)

    def _piece(
        self, item: int, width: int, used: int, ids: np.ndarray, positions: np.ndarray, visible: np.ndarray
    ) -> np.ndarray:
        count, cache = len(ids), self._caches[item]
        if used + count > self._slots:
            raise Unsupported(f"the file's cache holds {self._slots} tokens, and this workload needs more")
        mask = np.zeros((1, width, self._slots + width), np.int32)
        mask[0, :, self._slots :] = np.eye(width)
        mask[0, :count, :used] = visible[:, :used]
        mask[0, :count, self._slots : self._slots + count] = visible[:, used:]
        padded = np.zeros((2, 1, width), np.int32)
        padded[:, 0, :count] = ids, positions
        inputs = {"ids": padded[0], "positions": padded[1], "visible": mask, **cache, **self._cross[item]}
        part, changed = "steps" if self.used else "prefill", self._changed(item, width, used)
        outputs = self._adapter.run(part, self._adapter.decoder, f"step_{width}", inputs, changed)
        for number in range(len(cache)):
            cache[f"past_{number}"][used : used + count] = outputs[f"new_{number}"][:count]
        return outputs["logits"][0, :count]

    def _changed(self, item: int, width: int, used: int) -> dict[str, slice] | None:
        """The input slices that changed since this signature's last call, or None if that was for another item."""
        last_item, last_used = self._held.get(width, (None, 0))
        self._held[width] = item, used
        if item != last_item:
            return None
        return dict.fromkeys(self._caches[item], slice(last_used, used)) | dict.fromkeys(self._cross[item], slice(0))
