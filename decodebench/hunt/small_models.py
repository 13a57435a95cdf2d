"""The models that are hunted on without a suite. With so few tokens, EOS, repeats and bans happen all the time."""

import json
import wave
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

from ..suite.file import Model, Suite, Workload
from ..support import cache

WIDTH, INNER, LAYERS, HEADS = 32, 64, 1, 2
OPT_TOKENS, OPT_POSITIONS, PROMPTS, PROMPT_LENGTH = 32, 64, 16, 8
WORDS, MELS, RATE, FRAMES, WHISPER_POSITIONS = 24, 16, 16_000, 50, 48  # Whisper's window is 1 s long
LANGUAGES, TASKS = ("en", "zh", "de"), ("translate", "transcribe")
SPECIALS = ("endoftext", "startoftranscript", *LANGUAGES, *TASKS, "startofprev", "nospeech", "notimestamps")
CLIPS_S = {"a": 0.5, "b": 0.9, "c": 1.0, "d": 2.3}
SPREAD = 2.0  # of the logits: wide enough for clear margins, and narrow enough for beams to matter

Shapes = dict[str, tuple[int, ...]]


def small_suite() -> Suite:
    folder, _ = cache.folder("small-models", cache.file_digest(Path(__file__))[:20], _build)
    prompts = np.random.default_rng(0).integers(3, OPT_TOKENS, (PROMPTS, PROMPT_LENGTH)).tolist()
    return Suite(
        models={name: Model(source=name) for name in ("opt", "whisper")},
        workloads={"opt": Workload(model="opt", prompts=prompts), "whisper": Workload(model="whisper", inputs="clips")},
        file=folder / "small.toml",
        built_in=True,
    )


def _build(folder: Path) -> None:
    _save_opt(folder / "opt")
    _save_whisper(folder / "whisper")
    (folder / "clips").mkdir()
    for seed, (name, seconds) in enumerate(CLIPS_S.items()):
        _save_tones(folder / "clips" / f"{name}.wav", seconds, seed)


def _save_opt(folder: Path) -> None:
    shapes: Shapes = {
        "model.decoder.embed_tokens": (OPT_TOKENS, WIDTH),
        "model.decoder.embed_positions": (OPT_POSITIONS + 2, WIDTH),
        "model.decoder.final_layer_norm": (WIDTH,),
        **_layers("model.decoder", ["self_attn"]),
    }
    weights = _seeded(shapes)
    head = np.random.default_rng(1).normal(0, SPREAD / WIDTH**0.5, (OPT_TOKENS, WIDTH))
    head[:2] = 0  # as in a trained model, nothing speaks for <s> or for padding
    head[2] *= 1.5  # EOS
    tokens = {"pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 2}
    config = {
        "model_type": "opt",
        "vocab_size": OPT_TOKENS,
        "hidden_size": WIDTH,
        "word_embed_proj_dim": WIDTH,
        "ffn_dim": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "activation_function": "relu",
        "do_layer_norm_before": True,
        "max_position_embeddings": OPT_POSITIONS,
        "tie_word_embeddings": False,
    }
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
        mean, spread = (1, 0.1) if "layer_norm" in name else (0, 1.5 / np.prod(shape[1:]) ** 0.5)
        weights[f"{name}.weight"] = random.normal(mean, spread, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    return weights


def _save(folder: Path, weights: dict[str, np.ndarray], **settings: dict[str, Any]) -> None:
    folder.mkdir()
    arrays = {name: array.astype(np.float32) for name, array in weights.items()}
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})
    for name, content in settings.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1))


def _save_tones(path: Path, seconds: float, seed: int) -> None:
    """Another pitch every tenth of a second."""
    pitches = np.random.default_rng(seed).uniform(100, 4000, round(seconds * 10)).repeat(RATE // 10)
    samples = 8000 * np.sin(2 * np.pi * pitches.cumsum() / RATE)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
