"""CTranslate2's own converter."""

from __future__ import annotations

import shutil
from pathlib import Path

import transformers
from ctranslate2.converters import TransformersConverter

from ..errors import converting
from ..versions import imported_versions


def export(family: str, folder: str, out: str, quantization: str) -> dict[str, str]:
    made = Path(out, "made")  # the converter wants a folder of its own making
    with converting(family, "CTranslate2 cannot convert this model"):
        TransformersConverter(folder).convert(str(made), quantization=quantization)
    for path in made.iterdir():
        path.rename(Path(out, path.name))
    made.rmdir()
    if family == "whisper":
        transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer.save(str(Path(out, "tokenizer.json")))
        for path in Path(folder).glob("preprocessor_config.json"):
            shutil.copyfile(path, Path(out, path.name))
    return imported_versions({"ctranslate2": "ctranslate2"})
