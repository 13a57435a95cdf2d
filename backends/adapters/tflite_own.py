"""A team's own .tflite files for one step: those that `artifacts` wrote, or an encoder and a decoder with no cache."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..decoder.loop import Inference
from ..errors import CannotMeasure, Unsupported
from ..request import Request
from .tflite_runners import Model, Tensor
from .tflite_steps import TFLiteSteps

ENCODER = "one float input [1, mel bins, frames] and one float output [1, positions, width]"
DECODER = (
    "the encoder's output, ids [1, length] and optionally a float mask [1, 1, length, length]; "
    "and one float output [1, length, vocabulary]"
)
# An input's role, by its dtype's kind and its rank. Converters give them all sorts of names.
ROLES = {("f", 3): "states", ("i", 2): "ids", ("f", 4): "mask"}
HIDDEN = -1e9  # in an additive mask


@dataclass(frozen=True)
class _Signature:
    name: str | None
    inputs: dict[str, str]  # role → name


class TFLiteOwn(TFLiteSteps):
    def __init__(self, family: str, **files: Any) -> None:
        super().__init__(**files)
        self._ours = "step_1" in self.decoder.inputs
        has_encoder = "cross_0" in self.decoder.inputs["step_1"] if self._ours else True
        if has_encoder != (family == "whisper"):
            raise Unsupported(f"the files hold a model of another family than {family}")
        if has_encoder and not self._encoder_path:
            raise CannotMeasure("found a decoder, and no encoder beside it")
        if not self._ours:
            self._decode = _find(self.decoder, [{"states", "ids"}, {"states", "ids", "mask"}], DECODER)

    @cached_property
    def _encode(self) -> _Signature:
        return _find(self._encoder, [{"states"}], ENCODER)

    def encode(self, request: Request) -> list[np.ndarray]:
        if self._ours:
            return super().encode(request)
        assert request.features is not None
        name, signature = self._encode.inputs["states"], self._encode.name
        each = [self.run("encoder", self._encoder, signature, {name: item[None]}) for item in request.features]
        return [np.concatenate([states for outputs in each for states in outputs.values()])]

    def inference(self, request: Request, encoded: list[np.ndarray]) -> Inference:
        return super().inference(request, encoded) if self._ours else _Uncached(self, encoded[0])

    def next_logits(self, part: str, states: np.ndarray, tokens: list[int]) -> np.ndarray:
        """The logits after `tokens`. A fixed-length file is padded on the right, which causal attention ignores."""
        names, tensors = self._decode.inputs, self.decoder.inputs[self._decode.name]
        wanted = tensors[names["ids"]]
        length = len(tokens) if wanted.resizable else wanted.shape[1]
        if len(tokens) > length:
            raise Unsupported(f"the decoder takes {length} tokens, and this workload needs more; set max_new_tokens")
        ids = np.zeros((1, length), wanted.dtype)
        ids[0, : len(tokens)] = tokens
        inputs = {names["states"]: states[None], names["ids"]: ids}
        if "mask" in names:
            inputs[names["mask"]] = np.triu(np.full((1, 1, length, length), HIDDEN, np.float32), 1)
        (logits,) = self.run(part, self.decoder, self._decode.name, inputs).values()
        return logits[0, min(len(tokens), logits.shape[1]) - 1]


def _find(model: Model, accepted: list[set[str]], described: str) -> _Signature:
    for name, tensors in model.inputs.items():
        roles = {_role(tensor): key for key, tensor in tensors.items()}
        outputs = list(map(_role, model.outputs[name].values()))
        if len(roles) == len(tensors) and set(roles) in accepted and outputs == ["states"]:
            return _Signature(name, roles)
    raise CannotMeasure(f"unknown signature. Found: {model.describe()}. Accepted: {described}")


def _role(tensor: Tensor) -> str:
    return ROLES.get((tensor.dtype.kind, len(tensor.shape)), "")


class _Uncached:
    """Feeds every row's whole sequence at each step."""

    def __init__(self, adapter: TFLiteOwn, states: np.ndarray) -> None:
        self._adapter, self._states = adapter, states
        self._rows: list[tuple[int, list[int]]] = []  # each an item and its tokens

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self._rows = [(item, ids[item][mask[item] > 0].tolist()) for item in range(len(ids))]
        return self._logits("prefill")

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        continued = zip((self._rows[parent] for parent in parents), tokens.tolist(), strict=True)
        self._rows = [(item, [*earlier, token]) for (item, earlier), token in continued]
        return self._logits("steps")

    def _logits(self, part: str) -> np.ndarray:
        return np.stack([self._adapter.next_logits(part, self._states[item], tokens) for item, tokens in self._rows])
