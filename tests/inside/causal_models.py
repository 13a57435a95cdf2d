"""Tiny seeded decoder-only checkpoints of several architectures, made in the torch environment."""

from pathlib import Path

import tokenizers
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

SIZES = {
    "vocab_size": 270,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 128,
    "tie_word_embeddings": False,
}
NO_BOS_OR_PAD = {"bos_token_id": None, "pad_token_id": None, "eos_token_id": 0}
WINDOW = 4
CONFIGS = {
    "qwen": transformers.Qwen2Config(**SIZES, **NO_BOS_OR_PAD, num_key_value_heads=2),
    # One layer slides and one does not, heads are wider than their share, and the logits are capped.
    "gemma": transformers.Gemma2Config(
        **SIZES, num_key_value_heads=1, head_dim=16, sliding_window=WINDOW, final_logit_softcapping=10.0
    ),
    "phi": transformers.Phi3Config(**SIZES, **NO_BOS_OR_PAD, sliding_window=WINDOW),  # every layer slides
    "mamba": transformers.MambaConfig(vocab_size=270, hidden_size=16, num_hidden_layers=1, state_size=4),
    "mpt": transformers.MptConfig(vocab_size=270, d_model=32, n_heads=2, n_layers=1, max_seq_len=128),
}


def seeded(config):
    model, generator = transformers.AutoModelForCausalLM.from_config(config), torch.Generator().manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            scale = 1.0 if "embed" in name else (3.0 if "lm_head" in name else 1.5) / weight.shape[-1] ** 0.5
            weight.data = torch.randn(weight.shape, generator=generator) * scale
    return model


def byte_level():
    pieces = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({each: at for at, each in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = ByteLevel(add_prefix_space=False), tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=pieces[0])


def sentence_piece():
    pieces = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", "é", *(f"<0x{byte:02X}>" for byte in range(256))]
    return transformers.GemmaTokenizer(vocab={each: at for at, each in enumerate(pieces)}, merges=[])


def save_all(out):
    for name, config in CONFIGS.items():
        seeded(config).save_pretrained(Path(out, name))
        (sentence_piece() if name == "gemma" else byte_level()).save_pretrained(Path(out, name))
