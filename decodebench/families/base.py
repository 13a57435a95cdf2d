"""What decodebench needs to know of a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ..plan import Case, Item
from ..schema import LongForm, Options
from ..support.registry import Registered, Registry
from .checkpoints import Checkpoint
from .sounds import Sound
from .tokenizing import Tokenizer

TOKENIZERS = ("tokenizer.json", "vocab.json", "tokenizer.model")


@dataclass(frozen=True)
class Stretch:
    """A span of a clip, with its features."""

    features: Path  # [mel bins, frames]
    frames: int
    sound: Sound  # of the whole clip
    rate: int
    start: int  # in samples, as is the next
    end: int
    language_features: Path | None = None  # for language detection, if not the first window's features

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / self.rate


class Family(Registered, ABC):
    """One checkpoint's inputs and text."""

    title: ClassVar[str]
    items_key: ClassVar[str]  # the workload's key that names its items
    own_keys: ClassVar[tuple[str, ...]] = ()  # workload keys that only the families listing them accept
    own_fields: ClassVar[tuple[str, ...]] = ()  # generation config fields that the family itself reads
    tokenizer_class: ClassVar[str]
    has_encoder: ClassVar[bool] = False
    has_prefix: ClassVar[bool] = False
    plain_call_omits_eos: ClassVar[bool] = False
    temperature_samples: ClassVar[bool] = False  # a temperature turns sampling on by itself
    spares_output_layer: ClassVar[bool] = False  # the output layer is not quantised to int8

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    @classmethod
    def claims(cls, config: dict[str, Any]) -> bool:
        """Whether a checkpoint with this config.json is of this family. The first family to claim it wins."""
        return config.get("model_type") == cls.name

    @property
    @abstractmethod
    def context(self) -> int:
        """The most tokens that the decoder takes."""

    @abstractmethod
    def prompt(self, item: Item, generate: dict[str, Any]) -> tuple[list[int | None], str | None]:
        """The ids that decoding starts from, and their language. Raises ValueError if the item cannot be decoded."""

    def splits_as_its_file(self, item: Item, ids: list[int]) -> bool:
        """Whether these are the item's ids under the checkpoint's tokenizer.json, used exactly as written."""
        return False

    def default_limit(self, room: int) -> int:
        """The limit on new tokens where neither the workload nor the checkpoint sets one."""
        return min(Options().max_new_tokens, room)

    def uncounted(self, width: int) -> int:
        """How many prompt tokens some correct releases do not count towards max_length."""
        return 0

    def transcribes(self, generate: dict[str, Any]) -> bool:
        """Whether the output can be compared with a transcript."""
        return True

    def obstacle(self, generate: dict[str, Any]) -> str | None:
        """Why no target can honour the checkpoint's `own_fields`, or None if they can."""
        return None

    def notes(self, generate: dict[str, Any]) -> list[str]:
        """Notes on any `own_fields` that have no effect."""
        return []

    def long_form(self, generate: dict[str, Any]) -> LongForm | None:
        """The long-form rules, or None unless the workload is decoded with timestamps."""
        return None

    def stretches(self, item: Item, scratch: Path, whole: bool, in_pauses: bool = False) -> Sequence[Stretch | None]:
        """The parts of a clip that are decoded separately, or with `whole` all of it. [None] for a text model."""
        return [None]

    def as_a_runtime_reads(self, item: Item, scratch: Path) -> Stretch | None:
        """All of a clip, for a runtime that takes audio. Its features go on past its `frames`, with silence."""
        return None

    def prompt_options(self, prompt: list[int | None]) -> dict[str, Any]:
        """The options, besides `library_options`, that make a library's generate() start from this prompt."""
        return {}

    def library_options(self, language: str | None, generate: dict[str, Any]) -> dict[str, Any]:
        """What a library's generate() must be told besides the workload's options."""
        return {}

    @abstractmethod
    def widest(self, request: dict[str, Any], case: Case) -> dict[str, Any]:
        """An example request for export: shapes that fit all of the case's items, and none of their content."""

    @property
    def hop(self) -> int:
        """The samples of audio in one frame of features."""
        return 1

    @property
    def language_ids(self) -> list[int]:
        return []

    def language_of(self, token: int) -> str | None:
        """The language that a token stands for, in the form that `prompt` returns."""
        return None

    @property
    def vocabulary(self) -> int:
        return int(self.checkpoint.config["vocab_size"])

    @property
    def has_tokenizer(self) -> bool:
        return any((self.checkpoint.folder / name).exists() for name in TOKENIZERS)

    @cached_property
    def tokenizer(self) -> Tokenizer | None:
        """None for a checkpoint without one, which takes token ids alone."""
        return Tokenizer(self.checkpoint, self.tokenizer_class) if self.has_tokenizer else None

    def text(self, tokens: list[int]) -> str:
        if self.tokenizer is None:
            return ""
        known = [token for token in tokens if 0 <= token < self.vocabulary]
        return self.tokenizer.decode(known)

    def shown_text(self, tokens: list[int]) -> str:
        """The text as applications return it, without special tokens."""
        return self.text([token for token in tokens if 0 <= token < self.vocabulary and not self.is_hidden(token)])

    def is_hidden(self, token: int) -> bool:
        """Whether programs leave the token out of the text that they return."""
        return self.tokenizer is None or self.tokenizer.is_special(token)

    def pieces(self, tokens: set[int]) -> dict[int, str]:
        """Each token's piece, in byte-level BPE's alphabet."""
        known = sorted(token for token in tokens if 0 <= token < self.vocabulary)
        spelled = self.tokenizer.pieces(known) if self.tokenizer else []
        return {token: piece for token, piece in zip(known, spelled, strict=False) if piece is not None}


FAMILIES = Registry[Family](__package__)


def family_of(case: Case) -> Family:
    return FAMILIES[case.family](Checkpoint(case.model.name, case.folder))
