"""Turns the reference's model into a twin for the length of one call."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from .ranges import overflow_norms
from .rounding import MANTISSA_BITS, to_float, to_integers, weight_in
from .shipped import Comparison, Shipped, Taken

# For a file that does not show how inputs are quantised. Runtimes with coarser scales skip sensitive layers.
USUAL_SCALES = "block"
CACHED = ("k_proj", "v_proj", "qkv_proj", "c_attn", "query_key_value")  # the modules that make keys and values
FINER = 1 / 3  # weights with less than this share of a precision's usual error count as finer than it


class Twin:
    """`weights` is a folder from decodebench/weights. Any it lacks are the checkpoint's, rounded to `precision`."""

    def __init__(self, model: Any, precision: str, weights: str | None) -> None:
        self._model, self._precision = model, precision
        self._places = {
            f"{path}.{name}".lstrip("."): (module, name)
            for path, module in model.named_modules()
            for name, _ in module.named_parameters(recurse=False)
        }
        self._own = {key: getattr(module, name) for key, (module, name) in self._places.items()}
        self.shipped = self._compared(Path(weights)) if weights else Shipped(unread=list(self._matrices))
        taken = self._final(precision)
        self._weights = self._rounded(precision, dither=False)
        self._weights |= {key: self._as_parameter(key, each) for key, each in taken.items()}
        self._others = {key: self._as_parameter(key, each.other) for key, each in taken.items() if each.other}
        self._noisy: tuple[tuple[str, int], dict[str, torch.Tensor]] | None = None  # the latest, by precision and seed

    def facts(self) -> dict[str, Any]:
        """The fields of a stored TwinWeights."""
        shipped = self.shipped
        return {"read": len(shipped.taken), "unread": len(shipped.unread), "wrong": shipped.wrong}

    @contextmanager
    def in_place(
        self, noise: str | None = None, seed: int = 0, cache: str = "", rotary_base: float = 1.0, overflow: bool = False
    ) -> Iterator[None]:
        """Swaps the twin into the model. `noise` rounds as a runtime of that precision might, and `cache` the KV cache.

        `rotary_base` and `overflow` are for rivals.
        """
        weights = self._weights
        with ExitStack() as undo:
            if noise:
                weights = self._rounded_anew(noise, seed)
                torch.manual_seed(seed)
                self._round_activations(noise, 1 + float(torch.rand(())) * bool(seed), undo)
            if cache:
                self._round_cache(cache, undo)
            for key, values in weights.items():
                module, name = self._places[key]
                undo.callback(module._parameters.__setitem__, name, self._own[key])
                module._parameters[name] = values
            if rotary_base != 1:
                self._scale_rotary_base(rotary_base, undo)
            if overflow:
                overflow_norms(self._model, undo)
            yield

    @property
    def _matrices(self) -> Iterator[str]:
        return (key for key, each in self._own.items() if each.ndim > 1)

    def _inputs_last(self, key: str, weight: torch.Tensor) -> torch.Tensor:
        """The weight with its input axis last, since GPT-2 stores matrices transposed. It is its own inverse."""
        return weight.data.T if type(self._places[key][0]).__name__ == "Conv1D" and weight.ndim == 2 else weight.data

    def _final(self, precision: str) -> dict[str, Taken]:
        """The file's weights, unless they are finer than the precision: its runtime then rounds them as it loads."""
        taken = self.shipped.taken
        if not taken or precision == "fp32":
            return taken
        key = max(taken, key=lambda key: (taken[key].other or taken[key]).error)
        coarsest, weight = taken[key].other or taken[key], self._inputs_last(key, self._own[key]).flatten(1)
        usual = float((weight_in(precision, weight) - weight).norm() / weight.norm())
        return taken if coarsest.error >= FINER * usual else {}

    def _as_parameter(self, key: str, taken: Taken) -> torch.Tensor:
        own, values, taken.values = self._inputs_last(key, self._own[key]), taken.values, None
        return self._inputs_last(
            key, own if values is None else torch.from_numpy(values).view(own.shape).to(own.device)
        )

    def _rounded_anew(self, precision: str, seed: int) -> dict[str, torch.Tensor]:
        """The weights, with a new random rounding of each one whose actual rounding is unknown."""
        if self._noisy is None or self._noisy[0] != (precision, seed):
            torch.manual_seed(seed)
            self._noisy = (precision, seed), self._weights | self._others | self._rounded(precision, dither=True)
        return self._noisy[1]

    def _compared(self, folder: Path) -> Shipped:
        arrays = {id(each): self._inputs_last(key, each).cpu().numpy() for key, each in self._own.items()}
        head = next(key for key, (module, _) in self._places.items() if module is self._model.get_output_embeddings())
        weights = {key: arrays[id(each)] for key, each in self._own.items()}
        torch.manual_seed(0)
        return Comparison(weights, head, self._model.config.get_text_config(), folder, self._precision).result()

    def _rounded(self, precision: str, dither: bool) -> dict[str, torch.Tensor]:
        """The checkpoint's weights that the file does not give, rounded to `precision`. Tied ones stay one tensor."""
        made: dict[int, torch.Tensor] = {}
        final = self._final(precision)
        wanted = {key: each for key, each in self._own.items() if key not in final}
        for key, each in wanted.items():
            if id(each) not in made:
                made[id(each)] = self._inputs_last(key, weight_in(precision, self._inputs_last(key, each), dither))
        return {key: made[id(each)] for key, each in wanted.items()}

    def _round_activations(self, precision: str, factor: float, undo: ExitStack) -> None:
        """Adds hooks that round activations. With integer weights, runtimes keep them in fp16 or better."""
        floats = precision if precision in ("fp16", "bf16") else "bf16" if precision == "fp8" else "fp16"

        def round_output(module: Any, arguments: Any, output: Any) -> Any:
            if isinstance(output, torch.Tensor) and output.dtype == torch.float32:
                return to_float(output, floats) if factor == 1 else to_float(output * factor, floats) / factor
            return None

        def quantising(scales: str) -> Any:
            bits = 16 if precision == "int16" else 8
            return lambda _, arguments: (to_integers(arguments[0], bits, scales, dither=True), *arguments[1:])

        def by_tanh(module: Any, arguments: Any, output: Any) -> Any:
            return torch.nn.functional.gelu(arguments[0], approximate="tanh")

        for module in self._model.modules():
            if type(module).__name__ == "GELUActivation":  # ggml and others approximate it
                undo.enter_context(module.register_forward_hook(by_tanh))
            undo.enter_context(module.register_forward_hook(round_output))
        final, usual = self._final(precision), None if precision in MANTISSA_BITS else USUAL_SCALES
        for key in self._matrices:
            module, taken = self._places[key][0], final.get(key)
            taken = taken and (taken.other or taken)
            scales = taken.stored.input_scales if taken and precision != "int16" else usual
            scales = scales or (usual if taken and taken.error > 0.002 else None)  # integers, saved as floats
            if scales and not isinstance(module, torch.nn.Embedding):
                is_convolution = isinstance(module, torch.nn.Conv1d)
                undo.enter_context(module.register_forward_pre_hook(quantising("tensor" if is_convolution else scales)))

    def _round_cache(self, precision: str, undo: ExitStack) -> None:
        """Adds hooks that round keys and values. Queries are rounded too where they are fused with them."""

        def rounded(module: Any, arguments: Any, output: torch.Tensor) -> torch.Tensor:
            return weight_in(precision, output.flatten(0, -2), dither=True).view(output.shape)

        for name, module in self._model.named_modules():
            if name.endswith(CACHED):
                undo.enter_context(module.register_forward_hook(rounded))

    def _scale_rotary_base(self, factor: float, undo: ExitStack) -> None:
        for module in self._model.modules():
            for name, frequencies in list(module.named_buffers(recurse=False)):
                if name.endswith("inv_freq"):
                    undo.callback(setattr, module, name, frequencies)
                    powers = torch.arange(len(frequencies), device=frequencies.device) / len(frequencies)
                    setattr(module, name, frequencies * factor**-powers)
