"""The library's own forward pass as pure functions of tensors. adapters/slots.py describes the tensors."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from ..adapters.pytorch_model import load_model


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


class Step(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        parameters = inspect.signature(model.model.decoder.forward).parameters
        self.cache_keyword = "cache" if "cache" in parameters else "past_key_values"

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
        # A 4-D mask is used as given. The library's expansion of a 2-D one needs an op that tflite-runtime refuses.
        mask = torch.where(visible[:, None] > 0, 0.0, torch.finfo(dtype).min).to(dtype)
        own = _cache([tensor.to(dtype).permute(1, 2, 0, 3) for tensor in past])
        inputs = {self.cache_keyword: own}
        if cross:
            cross = [tensor.to(dtype) for tensor in cross]
            # The encoder's states need only be present, since the cross-attention cache is full.
            inputs = {
                self.cache_keyword: transformers.EncoderDecoderCache(own, _cache(cross)),
                "encoder_hidden_states": cross[0][:, 0],
            }
        hidden = self.model.model.decoder(ids, mask, position_ids=positions, use_cache=True, **inputs)[0]
        if wanted is not None:
            hidden = hidden.index_select(1, wanted)
        used = past[0].shape[0]
        new = {f"new_{n}": tensor[:, :, used:].permute(2, 0, 1, 3).float() for n, tensor in enumerate(_flat(own))}
        return {"logits": self.model.get_output_embeddings()(hidden).float(), **new}


class Graphs:
    """A checkpoint's graphs, with example inputs of any size."""

    def __init__(self, family: str, folder: str, dtype: torch.dtype = torch.float32) -> None:
        model = load_model(family, folder, "eager").to(dtype).requires_grad_(False)
        self.config = config = model.config
        self.step = Step(model).eval()
        self.encoder = Encoder(model).eval() if family == "whisper" else None
        self.tensors = 2 * len(model.model.decoder.layers)
        self._heads = config.decoder_attention_heads if self.encoder else config.num_attention_heads

    def features(self, items: int) -> torch.Tensor:
        return torch.zeros(items, self.config.num_mel_bins, 2 * self.config.max_source_positions)

    def step_inputs(self, items: int, new: int, used: int) -> dict[str, Any]:
        heads, size = self._heads, self.config.hidden_size // self._heads
        inputs: dict[str, Any] = {
            "ids": torch.ones(items, new, dtype=torch.int32),
            "positions": torch.ones(items, new, dtype=torch.int32),
            "visible": torch.ones(items, new, used + new, dtype=torch.int32),
            "past": [torch.zeros(used, items, heads, size) for _ in range(self.tensors)],
        }
        if self.encoder:
            frames = self.config.max_source_positions
            inputs["cross"] = [torch.zeros(items, heads, frames, size) for _ in range(self.tensors)]
        return inputs
