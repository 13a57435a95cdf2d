"""Tiny models with seeded weights, made without a framework or the network.

Only the one for chats has a tokenizer. With so few tokens, EOS, repeats and bans happen all the time.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, normalizers
from tokenizers.models import BPE

from ..support import cache

WIDTH, INNER, LAYERS, HEADS = 32, 64, 1, 2
TOKENS, POSITIONS = 32, 64  # of the language models
LLAMA_LAYERS, LLAMA_HEADS, LLAMA_GROUP = 2, 4, 2  # a group of heads shares its keys
WINDOW, ROTARY_CHANGE, LONG_POSITIONS = 48, 96, 512  # of the two that are for long contexts
WORDS, MELS, FRAMES, WHISPER_POSITIONS = 24, 16, 50, 48  # Whisper's window is 1 s long
LANGUAGES, TASKS = ("en", "zh", "de"), ("translate", "transcribe")
SPECIALS = ("endoftext", "startoftranscript", *LANGUAGES, *TASKS, "startofprev", "nospeech", "notimestamps")
CHAT_SPECIALS = ("<unk>", "<pad>", "</s>")
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message['role'] + '.' + message['content'] + '</s>' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant.{% endif %}"
)
SPREAD = 2.0  # of the logits: wide enough for clear margins, and narrow enough for beams to matter

Shapes = dict[str, tuple[int, ...]]


def build(name: str) -> Path:
    """The folder of one of NAMES."""
    key = cache.digest(name, cache.file_digest(Path(__file__)))
    return cache.folder("models", key, _SAVERS[name])[0]


def _save_opt(folder: Path) -> None:
    shapes: Shapes = {
        "model.decoder.embed_tokens": (TOKENS, WIDTH),
        "model.decoder.embed_positions": (POSITIONS + 2, WIDTH),
        "model.decoder.final_layer_norm": (WIDTH,),
        **_layers("model.decoder", ["self_attn"]),
    }
    weights = _seeded(shapes)
    config = {
        "model_type": "opt",
        "vocab_size": TOKENS,
        "hidden_size": WIDTH,
        "word_embed_proj_dim": WIDTH,
        "ffn_dim": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "activation_function": "relu",
        "do_layer_norm_before": True,
        "max_position_embeddings": POSITIONS,
        "tie_word_embeddings": False,
    }
    _save_language_model(folder, weights, config)


def _save_llama(folder: Path, width: int = WIDTH, heads: int = LLAMA_HEADS, **others: Any) -> None:
    """It has what OPT lacks: rotary positions, grouped keys, and a second layer. `others` go into its config."""
    keys = width // LLAMA_GROUP
    block: Shapes = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (INNER, width),
        "mlp.up_proj": (INNER, width),
        "mlp.down_proj": (width, INNER),
    }
    shapes: Shapes = {"model.embed_tokens": (TOKENS, width), "model.norm": (width,)}
    shapes |= {f"model.layers.{at}.{name}": shape for at in range(LLAMA_LAYERS) for name, shape in block.items()}
    weights = {name: array for name, array in _seeded(shapes).items() if not name.endswith(".bias")}
    config = {
        "model_type": "llama",
        "vocab_size": TOKENS,
        "hidden_size": width,
        "intermediate_size": INNER,
        "num_hidden_layers": LLAMA_LAYERS,
        "num_attention_heads": heads,
        "num_key_value_heads": heads // LLAMA_GROUP,
        "max_position_embeddings": POSITIONS,
        "tie_word_embeddings": False,
    }
    _save_language_model(folder, weights, config | others)


def _save_chat(folder: Path) -> None:
    """For engines, which need a tokenizer, and heads of 32 values for their blocks."""
    _save_llama(folder, 128, 4, architectures=["LlamaForCausalLM"], max_position_embeddings=LONG_POSITIONS)
    pieces = [*CHAT_SPECIALS, "▁", *"abcdefghijklmnopqrstuvwxyz", ".", "<0x0A>"]
    tokenizer = Tokenizer(BPE(dict(zip(pieces, range(TOKENS), strict=True)), [], unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens(list(CHAT_SPECIALS))
    tokenizer.save(str(folder / "tokenizer.json"))
    config: dict[str, Any] = dict(zip(("unk_token", "pad_token", "eos_token"), CHAT_SPECIALS, strict=True))
    config |= {"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": False, "add_prefix_space": False}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": CHAT_TEMPLATE}))


def _save_window(folder: Path) -> None:
    _save_llama(folder, model_type="mistral", sliding_window=WINDOW, max_position_embeddings=LONG_POSITIONS)


def _save_longrope(folder: Path) -> None:
    """Its rotary factors change once a sequence passes ROTARY_CHANGE."""
    pairs = WIDTH // LLAMA_HEADS // 2
    rotary: dict[str, Any] = {
        "rope_type": "longrope",
        "short_factor": [1.0] * pairs,
        "long_factor": [2.0 + at for at in range(pairs)],
    }
    rotary |= {"original_max_position_embeddings": ROTARY_CHANGE, "factor": LONG_POSITIONS / ROTARY_CHANGE}
    _save_llama(folder, rope_scaling=rotary, max_position_embeddings=LONG_POSITIONS)


def _save_language_model(folder: Path, weights: dict[str, np.ndarray], config: dict[str, Any]) -> None:
    width = config["hidden_size"]
    head = np.random.default_rng(1).normal(0, SPREAD / width**0.5, (TOKENS, width))
    head[:2] = 0  # as in a trained model, nothing speaks for <s> or for padding
    head[2] *= 1.5  # EOS
    tokens = {"pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 2}
    _save(folder, weights | {"lm_head.weight": head}, config=config | tokens, generation_config=tokens)


def _save_whisper(folder: Path) -> None:
    ids = {name: WORDS + at for at, name in enumerate(SPECIALS)}
    first_timestamp = WORDS + len(SPECIALS)
    vocabulary = first_timestamp + FRAMES + 1
    shapes: Shapes = {
        "model.encoder.conv1": (WIDTH, MELS, 3),
        "model.encoder.conv2": (WIDTH, WIDTH, 3),
        "model.encoder.embed_positions": (FRAMES, WIDTH),
        "model.encoder.layer_norm": (WIDTH,),
        **_layers("model.encoder", ["self_attn"]),
        "model.decoder.embed_tokens": (vocabulary, WIDTH),
        "model.decoder.embed_positions": (WHISPER_POSITIONS, WIDTH),
        "model.decoder.layer_norm": (WIDTH,),
        **_layers("model.decoder", ["self_attn", "encoder_attn"]),
    }
    weights = {name: array for name, array in _seeded(shapes).items() if not name.endswith("k_proj.bias")}
    head, positions = (weights[f"model.decoder.embed_{name}.weight"] for name in ("tokens", "positions"))
    head *= SPREAD / WIDTH**0.5
    head[first_timestamp:] /= 3  # or together they outweigh every word
    # As in a trained model, a language follows the start token, and seldom anything else.
    toward_a_language = positions[0] / np.linalg.norm(positions[0])
    head[[ids[code] for code in LANGUAGES]] += 3 * toward_a_language
    positions[0] += 20 * toward_a_language
    positions[1:] -= 4 * toward_a_language
    tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), ids["endoftext"])
    tokens["decoder_start_token_id"] = ids["startoftranscript"]
    config = {
        "model_type": "whisper",
        "vocab_size": vocabulary,
        "num_mel_bins": MELS,
        "d_model": WIDTH,
        "max_source_positions": FRAMES,
        "max_target_positions": WHISPER_POSITIONS,
        "activation_function": "gelu",
        "begin_suppress_tokens": None,
    }
    for part in ("encoder", "decoder"):
        config |= {f"{part}_layers": LAYERS, f"{part}_attention_heads": HEADS, f"{part}_ffn_dim": INNER}
    generation = {
        "is_multilingual": True,
        "lang_to_id": {f"<|{code}|>": ids[code] for code in LANGUAGES},
        "task_to_id": {task: ids[task] for task in TASKS},
        "no_timestamps_token_id": ids["notimestamps"],
        "prev_sot_token_id": ids["startofprev"],
        "suppress_tokens": [ids[name] for name in SPECIALS[1:-1] if name not in LANGUAGES],
        "begin_suppress_tokens": [0, ids["endoftext"]],
        "max_initial_timestamp_index": 10,
        "max_length": WHISPER_POSITIONS,
    }
    features = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": MELS, "chunk_length": 1}
    _save(folder, weights, config=config | tokens, generation_config=generation | tokens, preprocessor_config=features)


def _layers(part: str, attentions: list[str]) -> Shapes:
    own: Shapes = {"fc1": (INNER, WIDTH), "fc2": (WIDTH, INNER), "final_layer_norm": (WIDTH,)}
    for attention in attentions:
        own |= {f"{attention}.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        own[f"{attention}_layer_norm"] = (WIDTH,)
    return {f"{part}.layers.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in own.items()}


def _seeded(shapes: Shapes) -> dict[str, np.ndarray]:
    """Larger than the usual initialisation, so that every input matters."""
    random, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        if "embed" in name:
            weights[f"{name}.weight"] = random.normal(0, 1, shape)
            continue
        mean, spread = (1, 0.1) if "norm" in name else (0, 1.5 / np.prod(shape[1:]) ** 0.5)
        weights[f"{name}.weight"] = random.normal(mean, spread, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    return weights


def _save(folder: Path, weights: dict[str, np.ndarray], **settings: dict[str, Any]) -> None:
    arrays = {name: array.astype(np.float32) for name, array in weights.items()}
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    for name, content in settings.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1))


_SAVERS: dict[str, Callable[[Path], None]] = {
    "seeded:opt": _save_opt,
    "seeded:llama": _save_llama,
    "seeded:whisper": _save_whisper,
}
_SAVERS |= {"seeded:window": _save_window, "seeded:longrope": _save_longrope, "seeded:chat": _save_chat}
NAMES = list(_SAVERS)
