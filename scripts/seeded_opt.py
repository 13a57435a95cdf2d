"""A small OPT checkpoint with seeded weights and no tokenizer, made without a framework."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH, INNER, VOCABULARY, POSITIONS = 128, 512, 64, 128


def save_model(
    folder: Path, layers: int, inner: int = INNER, vocabulary: int = VOCABULARY, positions: int = POSITIONS
) -> None:
    shapes: dict[str, tuple[int, ...]] = {
        "embed_tokens": (vocabulary, WIDTH),
        "embed_positions": (positions + 2, WIDTH),
    }
    shapes["final_layer_norm"] = (WIDTH,)
    for layer in range(layers):
        own = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        own |= {"fc1": (inner, WIDTH), "fc2": (WIDTH, inner)}
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in own.items()}
        shapes |= {f"layers.{layer}.{name}_layer_norm": (WIDTH,) for name in ("self_attn", "final")}
    random, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        weights[f"model.decoder.{name}.weight"] = random.normal(len(shape) == 1, shape[-1] ** -0.5, shape)
        if not name.startswith("embed"):
            weights[f"model.decoder.{name}.bias"] = random.normal(0, 0.01, shape[0])
    config = {
        "model_type": "opt",
        "vocab_size": vocabulary,
        "hidden_size": WIDTH,
        "word_embed_proj_dim": WIDTH,
        "ffn_dim": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": 2,
        "activation_function": "relu",
        "do_layer_norm_before": True,
        "max_position_embeddings": positions,
        "pad_token_id": 1,
        "bos_token_id": 2,
        "eos_token_id": 2,
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    arrays = {name: array.astype(np.float32) for name, array in weights.items()}
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})
