"""Whisper: log-mel features in windows, and a forced prefix of start, language, task and no timestamps."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..plan import Case, Item
from ..support import cache
from .audio import read_audio
from .base import FAMILIES, Family
from .languages import language_code


@FAMILIES.register
class Whisper(Family):
    name, rank, title = "whisper", 10, "Whisper"
    items_key = "inputs"
    own_keys = ("inputs", "generate.language", "generate.task")
    own_fields = (
        *("forced_decoder_ids", "is_multilingual", "lang_to_id", "task_to_id", "no_timestamps_token_id"),
        *("alignment_heads", "max_initial_timestamp_index", "prev_sot_token_id"),
    )
    tokenizer_class = "WhisperTokenizer"
    has_encoder = has_prefix = plain_call_omits_eos = temperature_samples = True

    @property
    def context(self) -> int:
        return int(self.checkpoint.config["max_target_positions"])

    def default_limit(self, room: int) -> int:
        return room

    def uncounted(self, width: int) -> int:
        return min(width, self.context // 2 - 1)

    def transcribes(self, generate: dict[str, Any]) -> bool:
        return self._chosen(generate).get("task") != "translate"

    def obstacle(self, generate: dict[str, Any]) -> str | None:
        generation = self.checkpoint.generation
        if self._named(generate) or "no_timestamps_token_id" not in generation:
            return None
        usual = [[generation["no_timestamps_token_id"]]]
        if self._languages:
            usual = [[None, *self._languages.values()], [*generation["task_to_id"].values()], *usual]
        allowed = dict(enumerate(usual, 1))
        if odd := [token for position, token in self._forced_ids if token not in allowed.get(position, ())]:
            return (
                f"the checkpoint's forced_decoder_ids force {odd[0]}, which is no language or task in its usual "
                "place; name `language` and `task` in the workload"
            )
        return None

    def notes(self, generate: dict[str, Any]) -> list[str]:
        named = self._named(generate)
        forced = self._choices_in(self.checkpoint.generation.get("forced_decoder_ids") or [])
        return [
            f"the {key} in the checkpoint's forced_decoder_ids has no effect beside `{next(iter(named))}`"
            for key, value in forced.items()
            if named and key not in named and value != "transcribe"
        ]

    def prompt(self, item: Item, generate: dict[str, Any]) -> tuple[list[int | None], str | None]:
        language = self._language_token(item.language or self._chosen(generate).get("language"))
        return self._prefix(language, generate), language

    def library_options(self, language: str | None, generate: dict[str, Any]) -> dict[str, Any]:
        """The task is always named: without one, old releases fall back to the English of config.json."""
        if not self._languages:
            return {}
        task = self._chosen(generate).get("task", "transcribe")
        return {"task": task, "language": language} if language else {"task": task}

    def windows(self, item: Item, scratch: Path) -> list[Path | None]:
        assert item.audio
        folder = scratch / cache.digest(str(item.audio), self.checkpoint.name)
        if not folder.exists():
            rate, size = self._extractor.sampling_rate, self._extractor.n_samples
            audio = read_audio(item.audio, rate)
            folder.mkdir()
            for window, offset in enumerate(range(0, max(len(audio), 1), size)):
                made = self._extractor(audio[offset : offset + size], sampling_rate=rate, return_tensors="np")
                np.save(folder / f"{window:05}.npy", made["input_features"][0].astype(np.float32))
        return [*sorted(folder.iterdir())]

    def audio_s(self, item: Item, window: int) -> float:
        assert item.audio
        rate, size = self._extractor.sampling_rate, self._extractor.n_samples
        if item.audio not in self._lengths:
            self._lengths[item.audio] = len(read_audio(item.audio, rate))
        return float(min(size, self._lengths[item.audio] - window * size) / rate)

    def widest(self, request: dict[str, Any], case: Case) -> dict[str, Any]:
        return request | {"features": np.zeros_like(request["features"])}

    @property
    def language_ids(self) -> list[int]:
        return sorted(self._languages.values())

    @cached_property
    def _lengths(self) -> dict[Path, int]:
        """In samples, of the clips that were asked about."""
        return {}

    @cached_property
    def _extractor(self) -> Any:
        return self.checkpoint.load("WhisperFeatureExtractor")

    @cached_property
    def _languages(self) -> dict[str, int]:
        generation = self.checkpoint.generation
        return dict(generation.get("lang_to_id") or {}) if generation.get("is_multilingual", True) else {}

    @property
    def _forced_ids(self) -> list[list[Any]]:
        """Each a position and its token."""
        generation, config = self.checkpoint.generation, self.checkpoint.config
        return list(generation.get("forced_decoder_ids") or config.get("forced_decoder_ids") or [])

    def _named(self, generate: dict[str, Any]) -> dict[str, str]:
        merged = self.checkpoint.generation | generate
        return {key: merged[key] for key in ("language", "task") if merged.get(key)}

    def _chosen(self, generate: dict[str, Any]) -> dict[str, str]:
        """The language and task. As in transformers, naming either sets forced_decoder_ids aside."""
        return self._named(generate) or self._choices_in(self._forced_ids)

    def _choices_in(self, forced_ids: list[list[Any]]) -> dict[str, str]:
        tokens = {token for _, token in forced_ids}
        tables = {"language": self._languages, "task": self.checkpoint.generation.get("task_to_id") or {}}
        return {key: name for key, table in tables.items() for name, token in table.items() if token in tokens}

    def _language_token(self, written: str | None) -> str | None:
        """From a code, a locale or an English name. None leaves the language to the model."""
        if not written:
            return None
        code = language_code(written)
        if f"<|{code}|>" in self._languages:
            return f"<|{code}|>"
        if self._languages:
            hint = "use a code such as en or zh"
        elif code == "en":
            return None
        else:
            hint = "its generation_config.json lists none, as for English-only models"
        raise ValueError(f"{self.checkpoint.name} has no language {written!r}; {hint}")

    def _prefix(self, language: str | None, generate: dict[str, Any]) -> list[int | None]:
        generation, config = self.checkpoint.generation, self.checkpoint.config
        start = generation.get("decoder_start_token_id", config["decoder_start_token_id"])
        tokens = [*generate.get("prompt_ids", ()), start]
        if chosen := self.library_options(language, generate):
            tokens += [language and self._languages[language], generation["task_to_id"][chosen["task"]]]
        elif generate.get("task") == "translate":
            raise ValueError(f"{self.checkpoint.name} is English-only and cannot translate; remove `task`")
        elif "no_timestamps_token_id" not in generation:
            return tokens + [token for _, token in self._forced_ids]
        timestamps = generate.get("return_timestamps", generation.get("return_timestamps"))
        return tokens if timestamps else [*tokens, generation["no_timestamps_token_id"]]
