"""The library's own forward pass as pure functions of tensors. adapters/slots.py describes the tensors."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
import transformers

from ..adapters.pytorch_model import cast_weights, load_model
from ..errors import converting
from ..families import CAUSAL

MOST_ROUNDING = 0.01  # in a logit


def _cache(flat: Sequence[torch.Tensor]) -> Any:
    cache = transformers.DynamicCache()
    for layer in range(len(flat) // 2):
        cache.update(flat[2 * layer], flat[2 * layer + 1], layer)
    return cache


def _flat(cache: Any) -> list[torch.Tensor]:
    if hasattr(cache, "layers"):
        return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]
    return [tensor for pair in zip(cache.key_cache, cache.value_cache, strict=True) for tensor in pair]


class Encoder(torch.nn.Module):
    """Whisper's encoder, through to each decoder layer's cross-attention keys and values."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: torch.Tensor) -> dict[str, torch.Tensor]:
        hidden = self.model.model.encoder(features.to(self.model.dtype))[0]
        tensors = [
            project(hidden).unflatten(-1, (layer.encoder_attn.num_heads, -1)).transpose(1, 2).float()
            for layer in self.model.model.decoder.layers
            for project in (layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)
        ]
        return {f"cross_{number}": tensor for number, tensor in enumerate(tensors)}


def _additive(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """A 4-D mask is used as given. The library's expansion of a 2-D one needs an op that tflite-runtime refuses."""
    return torch.where(visible[:, None], 0.0, torch.finfo(dtype).min).to(dtype)


class Step(torch.nn.Module):
    """Whisper's or OPT's."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.parameter_names = set(inspect.signature(self.called.forward).parameters)
        self.cache_keyword = "cache" if "cache" in self.parameter_names else "past_key_values"

    @property
    def called(self) -> Any:
        return self.model.model.decoder

    def forward(
        self,
        ids: torch.Tensor,
        positions: torch.Tensor,
        visible: torch.Tensor,
        past: Sequence[torch.Tensor],
        cross: Sequence[torch.Tensor] = (),
        wanted: torch.Tensor | None = None,
    ) -> dict[str, torch.Tensor]:
        dtype = self.model.dtype
        own = _cache([tensor.to(dtype).permute(1, 2, 0, 3) for tensor in past])
        inputs = {self.cache_keyword: own}
        if cross:
            cross = [tensor.to(dtype) for tensor in cross]
            # The encoder's states need only be present, since the cross-attention cache is full.
            inputs = {
                self.cache_keyword: transformers.EncoderDecoderCache(own, _cache(cross)),
                "encoder_hidden_states": cross[0][:, 0],
            }
        logits = self.logits(ids, positions, visible, wanted, use_cache=True, **inputs)
        used = past[0].shape[0]
        new = {f"new_{n}": tensor[:, :, used:].permute(2, 0, 1, 3).float() for n, tensor in enumerate(_flat(own))}
        return {"logits": logits.float(), **new}

    def logits(
        self, ids: torch.Tensor, positions: torch.Tensor, visible: torch.Tensor, wanted: Any, **inputs: Any
    ) -> torch.Tensor:
        hidden = self.called(ids, _additive(visible > 0, self.model.dtype), position_ids=positions, **inputs)[0]
        return self.model.get_output_embeddings()(hidden if wanted is None else hidden.index_select(1, wanted))

    def cache_shapes(self) -> list[tuple[int, int]]:
        """The heads and their size, in each tensor of the cache."""
        config = self.model.config
        heads = config.decoder_attention_heads if config.is_encoder_decoder else config.num_attention_heads
        return [(heads, config.hidden_size // heads)] * 2 * len(self.called.layers)


class CausalStep(Step):
    """Any decoder-only model's. It calls the whole model, which may scale or cap its logits."""

    @property
    def called(self) -> Any:
        return self.model

    def logits(
        self, ids: torch.Tensor, positions: torch.Tensor, visible: torch.Tensor, wanted: Any, **inputs: Any
    ) -> torch.Tensor:
        if wanted is not None and "logits_to_keep" in self.parameter_names:
            inputs, wanted = {**inputs, "logits_to_keep": wanted}, None
        logits = self.model(ids, attention_mask=self._masks(positions, visible), position_ids=positions, **inputs)[0]
        return logits if wanted is None else logits.index_select(1, wanted)

    @property
    def _layer_kinds(self) -> set[str]:
        return set(getattr(self.model.config.get_text_config(), "layer_types", None) or ())

    def _masks(self, positions: torch.Tensor, visible: torch.Tensor) -> Any:
        config, dtype = self.model.config.get_text_config(), self.model.dtype
        kinds, window = self._layer_kinds, getattr(config, "sliding_window", None)
        if not window or kinds == {"full_attention"}:
            return _additive(visible > 0, dtype)
        # A token sees its own ancestors in the order of their positions, so counting them gives those.
        recent = (visible > 0) & (visible.float().cumsum(-1) > positions[..., None].float() + (1 - window))
        if "full_attention" not in kinds:
            return _additive(recent, dtype)
        return {"full_attention": _additive(visible > 0, dtype), "sliding_attention": _additive(recent, dtype)}

    def cache_shapes(self) -> list[tuple[int, int]]:
        if others := sorted(self._layer_kinds - {"full_attention", "sliding_attention"}):
            raise ValueError(f"it has layers with {others[0]}")
        cache = transformers.DynamicCache()
        self.model(torch.ones(1, 1, dtype=torch.long), use_cache=True, **{self.cache_keyword: cache})
        if not _flat(cache):
            raise ValueError("it keeps no keys and values")
        return [(tensor.shape[1], tensor.shape[3]) for tensor in _flat(cache)]


class Graphs:
    """A checkpoint's graphs, with example inputs of any size."""

    def __init__(self, family: str, folder: str, dtype: torch.dtype = torch.float32) -> None:
        model = load_model(family, folder, "eager").requires_grad_(False)
        self._family, self.config = family, model.config
        self.step = (CausalStep if family == CAUSAL else Step)(model).eval()
        self.encoder = Encoder(model).eval() if family == "whisper" else None
        with self.exporting("a graph of one step"):
            self._shapes = self.step.cache_shapes()
            if family == CAUSAL:
                self._require_free_slots()
        self.tensors = len(self._shapes)
        cast_weights(model, dtype)

    def exporting(self, form: str) -> AbstractContextManager[None]:
        return converting(self._family, f"a {self.config.model_type} model cannot become {form}")

    def _require_free_slots(self) -> None:
        """Beams and padding leave masked slots between a token and its ancestors, which must change nothing."""
        gap, ids = getattr(self.config, "window_size", 0) + 5, torch.arange(1, 5)[None]
        inputs = self.step_inputs(1, 3, 1)
        inputs["visible"] = torch.cat([torch.zeros(3, 1), torch.ones(3, 3).tril()], 1)[None]
        first = self.step(**inputs | {"ids": ids[:, :3], "positions": torch.arange(3)[None]})
        inputs = self.step_inputs(1, 1, 3 + gap)
        for number, cache in enumerate(inputs["past"]):
            cache[:3] = first[f"new_{number}"]
        inputs["visible"][..., 3:-1] = 0
        found = self.step(**inputs | {"ids": ids[:, 3:], "positions": torch.tensor([[3]])})["logits"][0, -1]
        if (found - self.step.model(ids).logits[0, -1]).abs().max() > MOST_ROUNDING:
            raise ValueError("its attention depends on where in the cache a token lies")

    def features(self, items: int) -> torch.Tensor:
        return torch.zeros(items, self.config.num_mel_bins, 2 * self.config.max_source_positions)

    def step_inputs(self, items: int, new: int, used: int) -> dict[str, Any]:
        inputs: dict[str, Any] = {
            "ids": torch.ones(items, new, dtype=torch.int32),
            "positions": torch.ones(items, new, dtype=torch.int32),
            "visible": torch.ones(items, new, used + new, dtype=torch.int32),
            "past": [torch.zeros(used, items, heads, size) for heads, size in self._shapes],
        }
        if self.encoder:
            frames = self.config.max_source_positions
            inputs["cross"] = [torch.zeros(items, heads, frames, size) for heads, size in self._shapes]
        return inputs
