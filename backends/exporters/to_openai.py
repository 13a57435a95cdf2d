"""A Whisper checkpoint under the names that OpenAI's package gives its weights."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from ..adapters.pytorch_model import load_model
from ..versions import imported_versions

PARTS = {
    "layers": "blocks",
    "self_attn": "attn",
    "self_attn_layer_norm": "attn_ln",
    "encoder_attn": "cross_attn",
    "encoder_attn_layer_norm": "cross_attn_ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "final_layer_norm": "mlp_ln",
    "embed_tokens": "token_embedding",
}
# In the order of a ggml file's header.
SIZES = {
    "n_vocab": "vocab_size",
    "n_audio_ctx": "max_source_positions",
    "n_audio_state": "d_model",
    "n_audio_head": "encoder_attention_heads",
    "n_audio_layer": "encoder_layers",
    "n_text_ctx": "max_target_positions",
    "n_text_state": "d_model",
    "n_text_head": "decoder_attention_heads",
    "n_text_layer": "decoder_layers",
    "n_mels": "num_mel_bins",
}


def export(folder: str, out: str) -> dict[str, str]:
    torch.save(as_openai_has_it(folder), Path(out, "model.pt"))
    return imported_versions()


def as_openai_has_it(folder: str) -> dict[str, Any]:
    model = load_model("whisper", folder)
    return {
        "dims": {theirs: getattr(model.config, ours) for theirs, ours in SIZES.items()},
        "model_state_dict": {_renamed(name): weight for name, weight in model.model.state_dict().items()},
    }


def _renamed(name: str) -> str:
    side, *parts = name.split(".")
    if parts[0] == "embed_positions":
        return f"{side}.positional_embedding"
    if parts[0] == "layer_norm":
        parts[0] = "ln_post" if side == "encoder" else "ln"
    return ".".join([side, *(PARTS.get(part, part) for part in parts)])
