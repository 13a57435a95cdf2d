"""The target's own release of transformers between text and ids, and from audio to features, as its manual shows."""

from __future__ import annotations

import inspect
from functools import cache
from typing import Any

import numpy as np
import transformers

from ..errors import Unsupported, describe, under_test
from ..processing import Processor

RELEASE = f"transformers {transformers.__version__}"


class LibraryProcessor(Processor):
    """Loads lazily, so that the tokenizer and extractor do not count towards the model's load time."""

    def __init__(self, family: str, folder: str) -> None:
        self._whisper, self._folder = family == "whisper", folder

    def ids(self, prompt: str | list[dict[str, Any]]) -> list[int]:
        tokenizer = self._loaded("AutoTokenizer")
        if not isinstance(prompt, str):
            return _chat_ids(tokenizer, prompt)
        if self._whisper and not hasattr(tokenizer, "get_prompt_ids"):
            raise Unsupported(f"{RELEASE} has no prompts for Whisper")
        with under_test():
            ids = tokenizer.get_prompt_ids(prompt) if self._whisper else tokenizer(prompt)["input_ids"]
            return list(map(int, ids))

    def text(self, tokens: list[int]) -> str:
        tokenizer = self._loaded("AutoTokenizer")
        with under_test():  # releases differ on purpose in whether they tidy the spaces before punctuation
            return str(tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def features(self, clip: dict[str, Any]) -> np.ndarray:
        extractor = self._loaded("AutoFeatureExtractor")
        whole = {"truncation": False, "padding": "longest"} if clip["long"] else {}
        with under_test():
            made = extractor(clip["audio"], sampling_rate=clip["rate"], return_tensors="np", **whole)
            return np.asarray(made["input_features"][0], np.float32)

    def _loaded(self, part: str) -> Any:
        """Loads a tokenizer or extractor. Whisper tries its processor, which contains both, and then the part alone."""
        for kind in ("AutoProcessor", part) if self._whisper else (part,):
            loaded = _load(kind, self._folder)
            if kind == part and isinstance(loaded, Exception):
                raise Unsupported(f"{RELEASE} cannot load the checkpoint's {part}: {describe(loaded)[:300]}")
            if isinstance(loaded, transformers.ProcessorMixin):
                break
        return loaded


@cache
def _load(kind: str, folder: str) -> Any:
    """The object, or what loading it raised."""
    try:
        return getattr(transformers, kind).from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        return error


def _chat_ids(tokenizer: Any, messages: list[dict[str, Any]]) -> list[int]:
    """Applies the chat template. A final assistant message is continued, and any other is answered."""
    if not hasattr(tokenizer, "apply_chat_template"):
        raise Unsupported(f"{RELEASE} has no chat templates")
    if not (tokenizer.chat_template or getattr(type(tokenizer), "default_chat_template", None)):
        raise Unsupported(f"{RELEASE} does not find the checkpoint's chat template")
    option = "continue_final_message" if messages[-1]["role"] == "assistant" else "add_generation_prompt"
    if option not in inspect.signature(tokenizer.apply_chat_template).parameters:
        raise Unsupported(f"the chat templates of {RELEASE} have no {option}")
    try:
        ids = tokenizer.apply_chat_template(messages, **{option: True})
    except Exception as error:  # templates use tags and functions that later releases brought
        raise Unsupported(f"{RELEASE} cannot apply the chat template: {describe(error)[:300]}") from error
    return list(map(int, ids if isinstance(ids, list) else ids["input_ids"]))
