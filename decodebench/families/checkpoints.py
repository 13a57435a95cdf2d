"""Finding a model's files, and reading its configuration, tokenizer and feature extractor."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure, UsageError
from ..suite.file import Model, Suite
from ..support import cache, progress
from ..support.validation import read_text, suggest
from . import hub, standins

# For the built-in suites alone, where the hub will not serve the model.
STAND_INS = {"facebook/opt-125m": "standin:distilgpt2"}
WEIGHTS = (("model.safetensors", "model-*-of-*.safetensors"), ("pytorch_model.bin", "pytorch_model-*-of-*.bin"))


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path
    replaces: str | None = None  # the model that the suite named, if this one stands in for it

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(read_text(self.folder / name)))
        except (ValueError, TypeError) as error:
            raise UsageError(f"{self.name}: {name} is not a JSON object: {error}") from None

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._json("config.json")

    @cached_property
    def generation(self) -> dict[str, Any]:
        """The checkpoint's own generation options."""
        return (
            self._json("generation_config.json") if (self.folder / "generation_config.json").exists() else self.config
        )

    @property
    def family(self) -> str:
        return str(self.config.get("model_type"))

    @property
    def context(self) -> int:
        return int(self.config["max_target_positions" if self.family == "whisper" else "max_position_embeddings"])

    @cached_property
    def weights(self) -> list[Path]:
        kinds = ([path for pattern in patterns for path in self.folder.glob(pattern)] for patterns in WEIGHTS)
        return next(filter(None, kinds), [])

    @cached_property
    def digest(self) -> str:
        return cache.files_digest(
            [*self.weights, *self.folder.glob("config.json"), *self.folder.glob("generation_config.json")]
        )

    @cached_property
    def tokenizer(self) -> Any:
        """None for a checkpoint without one, which takes token ids alone."""
        if not any((self.folder / name).exists() for name in ("tokenizer.json", "vocab.json")):
            return None
        return self._load("WhisperTokenizer" if self.family == "whisper" else "GPT2Tokenizer")

    @cached_property
    def extractor(self) -> Any:
        return self._load("WhisperFeatureExtractor")

    def _load(self, kind: str) -> Any:
        """By class name, so that no code of the checkpoint's own is looked for."""
        import transformers

        try:
            return getattr(transformers, kind).from_pretrained(self.folder)
        except Exception as error:  # the tokenizers package raises plain Exception
            raise UsageError(f"{self.name}: cannot load its {kind}: {error}") from error

    def text(self, tokens: list[int]) -> str:
        if self.tokenizer is None:
            return ""
        known = [token for token in tokens if 0 <= token < self.config["vocab_size"]]
        return str(self.tokenizer.decode(known, clean_up_tokenization_spaces=False))

    def pieces(self, tokens: set[int]) -> dict[int, str]:
        """Each token as the vocabulary spells it (byte-level BPE)."""
        known = sorted(token for token in tokens if 0 <= token < self.config["vocab_size"])
        spelled = self.tokenizer.convert_ids_to_tokens(known) if self.tokenizer else []
        return {token: piece for token, piece in zip(known, spelled, strict=False) if piece is not None}


def find_checkpoint(suite: Suite, name: str) -> Checkpoint:
    model = suite.models[name]
    try:
        checkpoint = _locate(suite, name, model)
    except CannotMeasure as error:
        if not (suite.built_in and model.source in STAND_INS):
            raise
        stand_in = STAND_INS[model.source]
        progress.notice(
            f"{error}. Going on with {stand_in}: OPT's code with GPT-2's weights. Its figures are not OPT's."
        )
        checkpoint = replace(_locate(suite, name, Model(source=stand_in)), replaces=model.source)
    if not (checkpoint.folder / "config.json").exists() or not checkpoint.weights:
        raise UsageError(f"models.{name}.source: {model.source} needs a config.json, and safetensors or .bin weights")
    if checkpoint.family not in ("whisper", "opt"):
        raise UsageError(f"models.{name}.source: {model.source} is a {checkpoint.family} model; use Whisper or OPT")
    return checkpoint


def _locate(suite: Suite, name: str, model: Model) -> Checkpoint:
    source = model.source
    is_hub = not source.startswith("standin:") and not suite.path(source).is_dir()
    if model.revision and not is_hub:
        raise UsageError(f"models.{name}.revision: only a hub model has one; remove it")
    if source.startswith("standin:"):
        if source not in standins.NAMES:
            raise UsageError(f"models.{name}.source: no {source}; {suggest(source, standins.NAMES)}")
        return Checkpoint(source, standins.build(source))
    if not is_hub:
        return Checkpoint(source, suite.path(source))
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise UsageError(
            f"models.{name}.source: {source} is neither a folder nor a hub name such as openai/whisper-tiny"
        )
    for weights in WEIGHTS:
        checkpoint = Checkpoint(source, hub.download(source, ["*.json", "*.txt", *weights], model.revision))
        if checkpoint.weights:
            break
    return checkpoint
