"""Whisper: log-mel features, and a forced prefix of earlier text, start, language, task and "no timestamps"."""

import threading
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..plan import THRESHOLDS, Case, Item
from ..schema import LongForm
from ..support import cache
from . import log_mel
from .base import FAMILIES, Family, Stretch
from .languages import language_code
from .pauses import cuts_in_pauses
from .sounds import sound_of

_MAKING = threading.Lock()  # cells that are measured side by side ask for the same files


@FAMILIES.register
class Whisper(Family):
    name, rank, title = "whisper", 10, "Whisper"
    items_key = "inputs"
    own_keys = ("inputs", "prompt", "generate.language", "generate.task")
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
        if self._wants_timestamps(generate) and self._first_timestamp >= self.vocabulary:
            return "the checkpoint has no timestamp tokens; remove return_timestamps"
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
        return [*self._earlier_text(item, generate), *self._prefix(language, generate)], language

    def prompt_options(self, prompt: list[int | None]) -> dict[str, Any]:
        earlier = prompt[: len(prompt) - 1 - prompt[::-1].index(self._start_token)]
        return {"prompt_ids": earlier} if earlier else {}

    def long_form(self, generate: dict[str, Any]) -> LongForm | None:
        """The long-form rules. None without timestamps, with several results, or with force_unique_generate_call."""
        merged = self.checkpoint.generation | generate
        fixed = (merged.get("num_return_sequences") or 1) > 1 or merged.get("force_unique_generate_call")
        if fixed or not self._wants_timestamps(generate):
            return None
        temperature = generate.get("temperature", (merged.get("temperature") or 1.0) if merged.get("do_sample") else 0)
        suppressed = merged.get("suppress_tokens") or []
        thresholds: dict[str, Any] = {name: merged.get(name) for name in THRESHOLDS}
        return LongForm(
            first_timestamp=self._first_timestamp,
            max_initial_timestamp_index=merged.get("max_initial_timestamp_index"),
            prev_sot_token_id=merged.get("prev_sot_token_id") or next(iter(suppressed[-2:-1]), None),
            start_token=self._start_token,
            window_frames=self._extractor.nb_max_frames,
            frame_s=self._extractor.hop_length / self._extractor.sampling_rate,
            context=self.context,
            vocabulary=self.vocabulary,
            temperatures=temperature if isinstance(temperature, list) else [temperature],
            condition_on_prev_tokens=bool(merged.get("condition_on_prev_tokens")),
            prompt_in_every_window=merged.get("prompt_condition_type") == "all-segments",
            **thresholds,
        )

    def library_options(self, language: str | None, generate: dict[str, Any]) -> dict[str, Any]:
        """The task is always named: without one, old releases fall back to the English of config.json."""
        if not self._languages:
            return {}
        task = self._chosen(generate).get("task", "transcribe")
        return {"task": task, "language": language} if language else {"task": task}

    def stretches(self, item: Item, scratch: Path, whole: bool, in_pauses: bool = False) -> list[Stretch]:
        rate, size = self._extractor.sampling_rate, self._extractor.n_samples
        sound, stretches = sound_of(item, rate, scratch), []
        fixed = [0] if whole else list(range(0, max(sound.length, 1), size))
        starts = cuts_in_pauses(sound, size, self.hop) if in_pauses and not whole else fixed
        for start, end in pairwise([*starts, sound.length]):
            name = cache.digest(str(item.audio), item.part_s, self.checkpoint.name, start, end, whole)
            path = scratch / f"{name}.npy"
            if whole and not path.exists():
                log_mel.save_whole(self._extractor, sound, path)
            elif not path.exists():
                log_mel.save_window(self._extractor, sound.read(start, end), path)
            stretches.append(Stretch(path, log_mel.frames_in(path), sound, rate, start, end))
        return stretches

    def as_a_runtime_reads(self, item: Item, scratch: Path) -> Stretch:
        rate = self._extractor.sampling_rate
        path = scratch / f"{cache.digest(str(item.audio), item.part_s, self.checkpoint.name, 'with silence')}.npy"
        with _MAKING:
            sound = sound_of(item, rate, scratch, as_ffmpeg=True)
            if not path.exists():
                log_mel.save_whole(self._extractor, sound, path, with_silence=True)
        return Stretch(path, max(sound.length // self.hop, 1), sound, rate, 0, sound.length)

    def widest(self, request: dict[str, Any], case: Case) -> dict[str, Any]:
        return request | {"features": np.zeros_like(request["features"])}

    @property
    def hop(self) -> int:
        return int(self._extractor.hop_length)

    @property
    def language_ids(self) -> list[int]:
        return sorted(self._languages.values())

    def is_hidden(self, token: int) -> bool:
        return token >= self._first_timestamp or super().is_hidden(token)

    def language_of(self, token: int) -> str | None:
        return next((name for name, own in self._languages.items() if own == token), None)

    @property
    def _start_token(self) -> int:
        generation, config = self.checkpoint.generation, self.checkpoint.config
        return int(generation.get("decoder_start_token_id", config["decoder_start_token_id"]))

    @property
    def _first_timestamp(self) -> int:
        return int(self.checkpoint.generation.get("no_timestamps_token_id", self.vocabulary)) + 1

    def _wants_timestamps(self, generate: dict[str, Any]) -> bool:
        return bool((self.checkpoint.generation | generate).get("return_timestamps"))

    def _earlier_text(self, item: Item, generate: dict[str, Any]) -> list[int]:
        if not item.prompt:
            return list(generate.get("prompt_ids", ()))
        if "prompt_ids" in generate:
            raise ValueError("it has a `prompt`, and the workload has prompt_ids; remove one")
        if self.tokenizer is None:
            raise ValueError(f"{self.checkpoint.name} has no tokenizer; give prompt_ids in place of `prompt`")
        return [int(token) for token in self.tokenizer.whole.get_prompt_ids(item.prompt)]

    @cached_property
    def _extractor(self) -> Any:
        return self.checkpoint.load("WhisperFeatureExtractor")

    @cached_property
    def _languages(self) -> dict[str, int]:
        generation = self.checkpoint.generation
        return dict(generation.get("lang_to_id") or {}) if generation.get("is_multilingual", True) else {}

    @property
    def _forced_ids(self) -> list[list[Any]]:
        """forced_decoder_ids, as [position, token] pairs."""
        generation, config = self.checkpoint.generation, self.checkpoint.config
        return list(generation.get("forced_decoder_ids") or config.get("forced_decoder_ids") or [])

    def _named(self, generate: dict[str, Any]) -> dict[str, str]:
        merged = self.checkpoint.generation | generate
        return {key: merged[key] for key in ("language", "task") if merged.get(key)}

    def _chosen(self, generate: dict[str, Any]) -> dict[str, str]:
        """The language and task. As in transformers, naming either makes forced_decoder_ids be ignored."""
        return self._named(generate) or self._choices_in(self._forced_ids)

    def _choices_in(self, forced_ids: list[list[Any]]) -> dict[str, str]:
        tokens = {token for _, token in forced_ids}
        tables = {"language": self._languages, "task": self.checkpoint.generation.get("task_to_id") or {}}
        return {key: name for key, table in tables.items() for name, token in table.items() if token in tokens}

    def _language_token(self, written: str | None) -> str | None:
        """The token for a language code, locale or English name. None leaves the language to the model."""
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
        generation, tokens = self.checkpoint.generation, list[int | None]([self._start_token])
        if chosen := self.library_options(language, generate):
            tokens += [self._languages[language] if language else None, generation["task_to_id"][chosen["task"]]]
        elif generate.get("task") == "translate":
            raise ValueError(f"{self.checkpoint.name} is English-only and cannot translate; remove `task`")
        elif "no_timestamps_token_id" not in generation:
            return tokens + [token for _, token in self._forced_ids]
        return tokens if self._wants_timestamps(generate) else [*tokens, generation["no_timestamps_token_id"]]
