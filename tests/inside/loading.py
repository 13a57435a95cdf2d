"""How checkpoints are loaded, in the torch environment."""

import torch

from backends.adapters.pytorch_model import load_model


def dtypes(folder, dtype):
    model = load_model("causal", folder, None, getattr(torch, dtype))
    return {
        "weights": sorted({str(each.dtype) for each in model.parameters()}),
        "rotary": str(model.model.rotary_emb.inv_freq.dtype),
    }
