"""whisper.cpp's file: a header, the mel filters, the vocabulary and the tensors. Every count is an int32."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import transformers
from transformers.convert_slow_tokenizer import bytes_to_unicode

from ..versions import imported_versions
from .to_openai import as_openai_has_it

MAGIC = int.from_bytes(b"ggml", "big")
FP16 = 1


def export(folder: str, out: str) -> dict[str, str]:
    model = as_openai_has_it(folder)
    filters = transformers.WhisperFeatureExtractor.from_pretrained(folder).mel_filters.T
    words = _words(folder)
    with Path(out, "ggml-model.bin").open("wb") as file:
        file.write(_counts(MAGIC, *model["dims"].values(), FP16, *filters.shape))
        file.write(filters.astype("<f4").tobytes() + _counts(len(words)))
        file.writelines(_counts(len(word)) + word for word in words)
        for name, weight in model["model_state_dict"].items():
            array = weight.numpy()
            halved = array.ndim > 1 and not name.endswith("positional_embedding")
            shape = (len(array), 1) if ".conv" in name and array.ndim == 1 else array.shape
            file.write(_counts(len(shape), len(name), halved, *reversed(shape)) + name.encode())
            file.write(array.astype("<f2" if halved else "<f4").tobytes())
    return imported_versions()


def _counts(*numbers: int) -> bytes:
    return np.array(numbers, "<i4").tobytes()


def _words(folder: str) -> list[bytes]:
    """All before <|endoftext|>. whisper.cpp names the special tokens itself."""
    tokenizer = transformers.WhisperTokenizer.from_pretrained(folder)
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    pieces = tokenizer.convert_ids_to_tokens(list(range(tokenizer.convert_tokens_to_ids("<|endoftext|>"))))
    return [bytes(map(byte_of.__getitem__, piece)) for piece in pieces]
