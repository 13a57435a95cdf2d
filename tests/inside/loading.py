"""How checkpoints are loaded, in the torch environment."""

import json
import tempfile
from pathlib import Path

import torch
import transformers

from backends.adapters.pytorch_devices import _stored_half, widened
from backends.adapters.pytorch_model import load_model


def dtypes(folder, dtype):
    model = load_model("causal", folder, None, getattr(torch, dtype))
    return {
        "weights": sorted({str(each.dtype) for each in model.parameters()}),
        "rotary": str(model.model.rotary_emb.inv_freq.dtype),
    }


def gemma3():
    """Its scale of embeddings, the root of 24, rounds in half precision."""
    sizes = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 1, "head_dim": 8, "vocab_size": 50}
    torch.manual_seed(0)
    return transformers.Gemma3ForCausalLM(transformers.Gemma3TextConfig(**sizes))


def widening(family, source, dtype, pickled=False, claims_a_tie=False):
    """Saves a model in `dtype`, and widens it as for a GPU. Its logits are set against those of a load in fp32."""
    model = (load_model(family, source) if source else gemma3()).to(getattr(torch, dtype))
    inputs = {"input_ids": torch.arange(3, 9)[None]}
    if family == "whisper":
        inputs = {"decoder_input_ids": inputs["input_ids"], "input_features": torch.randn(1, 16, 100)}
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        if pickled:
            Path(folder, "model.safetensors").unlink()
            torch.save(model.state_dict(), Path(folder, "pytorch_model.bin"))
        if claims_a_tie:
            config = Path(folder, "config.json")
            config.write_text(json.dumps(json.loads(config.read_text()) | {"tie_word_embeddings": True}))
        if (stored := _stored_half(Path(folder))) is None:
            return None
        plain, wide = load_model(family, folder), widened(load_model(family, folder, None, stored), "cpu")
        return {
            "stored": str(stored),
            "same_logits": torch.equal(plain(**inputs).logits, wide(**inputs).logits),
            "same_options": plain.generation_config == wide.generation_config,
        }
