"""The tiny OPT checkpoints with the output layer tied to the embeddings, which is all that TensorFlow's OPT knows."""

import shutil
from pathlib import Path

import torch
import transformers


def save_all(models, out):
    for name in ("opt", "opt-post-norm"):
        source, folder = Path(models, name), Path(out, name)
        shutil.copytree(source, folder)
        model = transformers.OPTForCausalLM.from_pretrained(source)
        model.config.tie_word_embeddings = True
        model.lm_head.weight = model.model.decoder.embed_tokens.weight
        model.lm_head.weight.data *= 0.3  # or each token would mostly predict itself
        model.save_pretrained(folder)
        if (folder / "pytorch_model.bin").exists():
            (folder / "model.safetensors").unlink()
            torch.save(model.state_dict(), folder / "pytorch_model.bin")
    shutil.copytree(Path(models, "whisper"), Path(out, "whisper"))
