"""Stand-ins for OPT: GPT-2's trained weights as an OPT checkpoint with OPT's token ids.

They run OPT's real code and give GPT-2's logits, so their figures are not OPT's.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save_file

from ..support import cache, progress
from . import hub

SOURCES = {"distilgpt2": "distilbert/distilgpt2", "gpt2": "openai-community/gpt2"}
# The same function again, with weights constructed to bring out the fp16 overflow of attention masks.
CONSTRUCTED = "standin:distilgpt2-constructed-overflow"
NAMES = [*(f"standin:{name}" for name in SOURCES), CONSTRUCTED]

VOCABULARY_SOURCE = "FacebookAI/roberta-base"  # OPT took its vocabulary from RoBERTa
VOCABULARY_SIZE = 50272
PAD, EOS = 1, 2
POSITION_OFFSET = 2
_BLOCK = {
    "self_attn_layer_norm": "ln_1",
    "self_attn.out_proj": "attn.c_proj",
    "final_layer_norm": "ln_2",
    "fc1": "mlp.c_fc",
    "fc2": "mlp.c_proj",
}

Weights = dict[str, np.ndarray]


def build(name: str, offline: bool = False) -> Path:
    def convert(out: Path) -> None:
        source = SOURCES[name.removeprefix("standin:").partition("-")[0]]
        gpt2 = hub.download(source, ["config.json", "vocab.json", "model.safetensors"], offline=offline)
        roberta = hub.download(VOCABULARY_SOURCE, ["vocab.json", "merges.txt"], offline=offline)
        with progress.bar(f"Building {name}"):
            config = _read(gpt2 / "config.json")
            weights = _as_opt(gpt2, roberta, config["n_layer"])
            if name == CONSTRUCTED:
                lower_padding_scores(weights, config["n_embd"] // config["n_head"])
            tensors = {f"model.decoder.{key}": np.ascontiguousarray(value) for key, value in weights.items()}
            save_file(tensors, out / "model.safetensors", metadata={"format": "pt"})
            _write_settings(config, roberta, out)

    return cache.folder("models", cache.digest(name, cache.file_digest(Path(__file__))), convert)[0]


def lower_padding_scores(weights: Weights, head_size: int, by: float = 64.0) -> None:
    """Lower every score of the padding token's query in layer 0, head 0. Softmax ignores such a shift, but
    float16's minimum added to a score below −16 overflows."""
    state = weights["embed_tokens.weight"][PAD] + weights["embed_positions.weight"][POSITION_OFFSET - 1]
    layer = {key.removeprefix("layers.0."): value for key, value in weights.items()}
    state = (state - state.mean()) / np.sqrt(state.var() + 1e-5)
    state = state * layer["self_attn_layer_norm.weight"] + layer["self_attn_layer_norm.bias"]
    query = (layer["self_attn.q_proj.weight"] @ state + layer["self_attn.q_proj.bias"])[:head_size] / np.sqrt(head_size)
    layer["self_attn.k_proj.bias"][:head_size] -= by * query / query.dot(query)


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _as_opt(gpt2: Path, roberta: Path, layers: int) -> Weights:
    old = {key.removeprefix("transformer."): value for key, value in load_file(gpt2 / "model.safetensors").items()}
    new = {
        "embed_tokens.weight": _embeddings(old, _read(gpt2 / "vocab.json"), _read(roberta / "vocab.json")),
        "embed_positions.weight": np.pad(old["wpe.weight"], [(POSITION_OFFSET, 0), (0, 0)]),
    }
    for part in ("weight", "bias"):
        new[f"final_layer_norm.{part}"] = old[f"ln_f.{part}"]
        for layer in range(layers):
            # GPT-2 stores its matrices transposed, and query, key and value as one.
            block = {ours: old[f"h.{layer}.{theirs}.{part}"].T for ours, theirs in _BLOCK.items()}
            projections = np.split(old[f"h.{layer}.attn.c_attn.{part}"].T, 3)
            block |= {f"self_attn.{kind}_proj": each for kind, each in zip("qkv", projections, strict=True)}
            new |= {f"layers.{layer}.{key}.{part}": value for key, value in block.items()}
    return new


def _embeddings(old: Weights, gpt2_ids: dict[str, int], opt_ids: dict[str, int]) -> np.ndarray:
    """OPT has ids that GPT-2 lacks, and they must never win. Rows of zeros would, as GPT-2's logits are negative.

    The final layer norm's output, divided by its gain, always has the same sum. So moving the mean row along
    1 / gain moves its logit by a constant, here to 5 below the mean logit.
    """
    table, gain, bias = old["wte.weight"], old["ln_f.weight"], old["ln_f.bias"]
    never_chosen = table.mean(0, dtype=np.float64) - 5.0 / (bias / gain).sum() / gain
    embeddings = np.full((VOCABULARY_SIZE, table.shape[1]), never_chosen, np.float32)
    embeddings[[EOS if token == "<|endoftext|>" else opt_ids[token] for token in gpt2_ids]] = table[
        list(gpt2_ids.values())
    ]
    return embeddings


def _write_settings(gpt2: dict[str, Any], roberta: Path, out: Path) -> None:
    ids = {"bos_token_id": EOS, "eos_token_id": EOS, "pad_token_id": PAD}
    width = gpt2["n_embd"]
    files = {
        "generation_config.json": ids,
        "config.json": {
            "model_type": "opt",
            "architectures": ["OPTForCausalLM"],
            "activation_function": gpt2["activation_function"],
            "do_layer_norm_before": True,
            "vocab_size": VOCABULARY_SIZE,
            "max_position_embeddings": gpt2["n_positions"],
            "num_hidden_layers": gpt2["n_layer"],
            "num_attention_heads": gpt2["n_head"],
            "hidden_size": width,
            "word_embed_proj_dim": width,
            "ffn_dim": 4 * width,
            **ids,
        },
        "tokenizer_config.json": {
            "tokenizer_class": "GPT2Tokenizer",
            "add_bos_token": True,
            "pad_token": "<pad>",
            **dict.fromkeys(("bos_token", "eos_token", "unk_token"), "</s>"),
        },
    }
    for name, content in files.items():
        (out / name).write_text(json.dumps(content))
    for name in ("vocab.json", "merges.txt"):
        shutil.copyfile(roberta / name, out / name)
