"""A model's files: its configuration and weights."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ..errors import UsageError
from ..support import cache
from ..support.validation import read_text
from . import library

WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # each may be in shards, which NAME.index.json lists
SETTINGS = (".json", ".txt", ".model", ".jinja")


def _count_in(path: Path) -> int:
    with safe_open(path, "numpy") as file:
        names = file.keys()
        return sum(math.prod(file.get_slice(name).get_shape()) for name in names)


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
        if (self.folder / "generation_config.json").exists():
            return self._json("generation_config.json")
        return self.config

    @cached_property
    def weights(self) -> list[Path]:
        """The files that transformers would load. There are none if a shard is missing."""
        kinds = ([self.folder / name for name in self.files_of(kind)] for kind in WEIGHTS)
        return next((files for files in kinds if files and all(map(Path.is_file, files))), [])

    def files_of(self, kind: str) -> list[str]:
        """The names of the files that contain weights of this kind, whether they exist or not."""
        if (self.folder / kind).exists() or not (self.folder / f"{kind}.index.json").exists():
            return [kind]
        places = self._json(f"{kind}.index.json").get("weight_map")
        if not isinstance(places, dict) or any(Path(str(name)).name != name for name in places.values()):
            raise UsageError(f"{self.name}: the weight_map of {kind}.index.json should name files beside it")
        return sorted(set(places.values()))

    @property
    def weight_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.weights)

    @cached_property
    def parameters(self) -> int:
        """The parameter count from the safetensors headers, or for other files an estimate from their size."""
        with suppress(SafetensorError, OSError, MemoryError):  # whoever loads a damaged file reports it
            return sum(map(_count_in, self.weights))
        halved = (self.config.get("dtype") or self.config.get("torch_dtype")) in ("float16", "bfloat16")
        return self.weight_bytes // (2 if halved else 4)

    @property
    def settings(self) -> list[Path]:
        """The files of its configuration, tokenizer and feature extractor."""
        files = (path for path in self.folder.iterdir() if path.suffix in SETTINGS and path.is_file())
        return [path for path in files if path.name != cache.MANIFEST]

    @cached_property
    def digest(self) -> str:
        return cache.files_digest(
            [*self.weights, *self.folder.glob("config.json"), *self.folder.glob("generation_config.json")]
        )

    def load(self, kind: str) -> Any:
        """Its tokenizer or feature extractor, by the name of transformers' class. No code of its own is run."""
        with self._source(kind) as source:
            return library.Remote(source)

    def recall(self, function: str, kind: str, *arguments: Any) -> Any:
        """Calls a function of library_process.py on the object that `load(kind)` gives. The result is cached."""
        with self._source(kind) as source:
            return library.recall(function, *arguments, source=source)

    @cached_property
    def _settings_digest(self) -> str:
        return cache.files_digest(self.settings)

    @contextmanager
    def _source(self, kind: str) -> Iterator[library.Source]:
        try:
            yield kind, str(self.folder.absolute()), self._settings_digest
        except (library.LibraryError, OSError) as error:
            release = metadata.version("transformers")
            raise UsageError(f"{self.name}: cannot load its {kind} with transformers {release}: {error}") from None
