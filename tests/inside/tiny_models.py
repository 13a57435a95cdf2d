"""Tiny seeded checkpoints, made in the torch environment. Their tokenizers spell text byte by byte."""

import json
from pathlib import Path

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

BYTES = sorted(ByteLevel.alphabet())
WHISPER_SPECIALS = [
    f"<|{name}|>" for name in ("endoftext", "startoftranscript", "en", "zh", "translate", "transcribe", "notimestamps")
]


def randomise(model, seed):
    """Larger than the usual initialisation, so that margins are wide and every input matters."""
    generator = torch.Generator().manual_seed(seed)
    for name, weight in model.named_parameters():
        scale = 1.0 if "embed" in name else 1.5 / weight.shape[-1] ** 0.5 if weight.ndim > 1 else 0.1
        weight.data = torch.randn(weight.shape, generator=generator) * scale + ("layer_norm.weight" in name)
    head = model.get_output_embeddings().weight
    head.data *= 3 / (head.std() * head.shape[1] ** 0.5)
    return model.eval()


def opt(seed=0, vocabulary=260, norm_first=True):
    config = transformers.OPTConfig(
        vocab_size=vocabulary,
        hidden_size=32,
        word_embed_proj_dim=32 if norm_first else 16,
        do_layer_norm_before=norm_first,
        ffn_dim=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=128,
        tie_word_embeddings=False,
    )
    return randomise(transformers.OPTForCausalLM(config), seed)


def whisper(seed=0, words=256):
    ids = {name.strip("<|>"): words + number for number, name in enumerate(WHISPER_SPECIALS)}
    end = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), ids["endoftext"])
    shared = {**end, "decoder_start_token_id": ids["startoftranscript"]}
    config = transformers.WhisperConfig(
        vocab_size=words + len(ids),
        num_mel_bins=16,
        d_model=32,
        max_source_positions=50,
        max_target_positions=64,
        tie_word_embeddings=True,
        **{
            f"{part}_{key}": value
            for part in ("encoder", "decoder")
            for key, value in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 64))
        },
        **shared,
    )
    config.begin_suppress_tokens = config.suppress_tokens = None
    model = randomise(transformers.WhisperForConditionalGeneration(config), seed)
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={f"<|{code}|>": ids[code] for code in ("en", "zh")},
        task_to_id={task: ids[task] for task in ("translate", "transcribe")},
        no_timestamps_token_id=ids["notimestamps"],
        suppress_tokens=[1, 2, ids["startoftranscript"], ids["translate"], ids["transcribe"]],
        begin_suppress_tokens=[3, ids["endoftext"]],
        **shared,
    )
    return model


def write_tokenizer(folder, tokens, **settings):
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def save_all(out):
    out = Path(out)
    opt().save_pretrained(out / "opt")
    # As facebook/opt-350m is: normalised after each block, projected embeddings, and pickled weights.
    post_norm = opt(1, norm_first=False)
    post_norm.save_pretrained(out / "opt-post-norm")
    (out / "opt-post-norm/model.safetensors").unlink()
    torch.save(post_norm.state_dict(), out / "opt-post-norm/pytorch_model.bin")
    for name in ("opt", "opt-post-norm"):
        ends = dict.fromkeys(("bos_token", "eos_token", "unk_token"), "</s>")
        write_tokenizer(
            out / name, ["<s>", "<pad>", "</s>", "<unk>", *BYTES], add_bos_token=True, pad_token="<pad>", **ends
        )
    whisper().save_pretrained(out / "whisper")
    write_tokenizer(out / "whisper", BYTES + WHISPER_SPECIALS)
    transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=1).save_pretrained(out / "whisper")
