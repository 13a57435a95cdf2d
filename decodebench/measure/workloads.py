"""A workload made ready to decode: token ids and features, made once and handed to every target."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..errors import CannotMeasure, UsageError
from ..families import whisper as whisper_prefix
from ..families.checkpoints import Checkpoint
from ..suite import options
from ..suite.file import Workload
from ..suite.items import Item, read_audio
from ..suite.options import Rules
from ..support import cache


@dataclass(frozen=True)
class Segment:
    """What is decoded in one go: a prompt, or one window of a clip."""

    item: Item
    window: int
    prompt: list[Any]  # Whisper's holds None where the language is to be detected
    rules: Rules
    language: str | None = None  # as its token is spelled
    features: Path | None = None


class Prepared:
    def __init__(self, name: str, spec: Workload, checkpoint: Checkpoint, items: list[Item], scratch: Path) -> None:
        self.name, self.spec, self.checkpoint, self.items, self._scratch = name, spec, checkpoint, items, scratch
        self._check_family()
        try:
            self.rules = options.rules_in_force(checkpoint.family, checkpoint.generation, spec.generate)
        except ValidationError as error:
            raise UsageError(f"{checkpoint.name} has generation options that cannot be used: {error}") from None
        self.other_options = options.other_options(checkpoint.generation, spec.generate)
        self._check_ids()
        self._starts, problems = {}, []
        for item in items:
            try:
                self._starts[item.id] = self._start(item)
            except ValueError as error:
                problems.append(f"{item.where}: {error}")
        if problems:
            raise UsageError("\n".join(dict.fromkeys(problems)))

    @cached_property
    def inputs_digest(self) -> str:
        """Of the items and options, whatever the weights. Names and places of files do not count."""
        items = [
            (item.audio and cache.file_digest(item.audio), item.transcript, self._starts[item.id].prompt)
            for item in self.items
        ]
        settings = self.spec.model_dump(exclude={"model", "inputs", "prompts"}, exclude_defaults=True)
        return cache.digest(items, {**settings, "generate": sorted(self.spec.generate.items())})

    @property
    def digest(self) -> str:
        return cache.digest(self.checkpoint.digest, self.inputs_digest)

    @property
    def longest_prompt(self) -> int:
        return max(len(start.prompt) for start in self._starts.values())

    @property
    def cache_slots(self) -> int:
        """The most tokens that one item can feed, over all its beams."""
        rows = max(self.rules.num_beams, self.rules.num_return_sequences)
        return self.longest_prompt + rows * max(start.rules.max_new_tokens for start in self._starts.values())

    def make_features(self) -> None:
        """Ahead of any decoding, so that a clip which turns out to be damaged costs no finished cell."""
        problems = []
        for item in self.items:
            try:
                self._segments(item)
            except UsageError as error:
                problems.append(f"{item.where}: {error}")
            except OSError as error:
                where = f"cannot write features to {self._scratch.parent}: {error}"
                raise CannotMeasure(f"{where}; free 1 MB for each 30 s of audio, or set TMPDIR") from error
        if problems:
            raise UsageError("\n".join(problems))

    def batches(self) -> Iterator[list[Segment]]:
        """In the items' order. Neighbours share a batch only if one generate() call can serve them."""
        segments = (segment for item in self.items for segment in self._segments(item))
        for _, alike in groupby(segments, lambda segment: (segment.language, segment.rules)):
            batch: list[Segment] = []
            for segment in alike:
                batch.append(segment)
                if len(batch) == self.spec.batch_size:
                    yield batch
                    batch = []
            if batch:
                yield batch

    def request(self, batch: list[Segment], feed: str | None = None) -> dict[str, Any]:
        """The fields of backends.request.Request."""
        first = batch[0]
        generate = options.library_options(first.rules, self.spec.generate)
        generate = {
            key: value for key, value in generate.items() if key not in ("max_length", "min_length", "language", "task")
        }
        generate["max_new_tokens"] = first.rules.max_new_tokens
        if first.rules.min_new_tokens:
            generate["min_new_tokens"] = first.rules.min_new_tokens
        request = {
            "family": self.checkpoint.family,
            "prompts": [segment.prompt for segment in batch],
            "options": first.rules.model_dump(),
            "generate": generate,
            "other_options": self.other_options,
            "feed": feed or self.spec.feed,
            "attention_mask": self.spec.attention_mask,
            "seed": self.spec.seed,
        }
        if first.features:
            request["features"] = np.stack([np.load(str(segment.features)) for segment in batch])
            request["language_ids"] = whisper_prefix.language_ids(self.checkpoint)
            generate |= whisper_prefix.library_options(self.checkpoint, first.language, self.spec.generate)
        return request

    def _check_family(self) -> None:
        where, spec = f"workloads.{self.name}", self.spec
        if self.checkpoint.family == "whisper":
            given = {"prompts": spec.prompts, "feed": spec.feed != "ids", "attention_mask": not spec.attention_mask}
            wrong = [key for key, value in given.items() if value]
        else:
            wrong = ["inputs"] * bool(spec.inputs) + [
                f"generate.{key}" for key in ("language", "task") if key in spec.generate
            ]
        if wrong:
            raise UsageError(
                f"{where}.{wrong[0]}: not for {self.checkpoint.name}; Whisper takes `inputs` and OPT takes `prompts`"
            )

    def _check_ids(self) -> None:
        size = self.checkpoint.config["vocab_size"]
        for key, value in self.spec.generate.items():
            if key.endswith(("_id", "_ids", "suppress_tokens")):
                ids = [each for part in np.atleast_1d(np.array(value, object)) for each in np.ravel(part)]
                if max(ids, default=0) >= size:
                    raise UsageError(
                        f"workloads.{self.name}.generate.{key}: {max(ids)} is outside the vocabulary of {size}"
                    )

    def _start(self, item: Item) -> Segment:
        checkpoint, language = self.checkpoint, None
        if item.audio:
            language = whisper_prefix.language_token(checkpoint, item.language or self.spec.generate.get("language"))
            prompt = whisper_prefix.prefix(checkpoint, language, self.spec.generate)
        elif isinstance(item.prompt, str):
            if checkpoint.tokenizer is None:
                raise ValueError(f"{checkpoint.name} has no tokenizer; give token ids")
            prompt = checkpoint.tokenizer(item.prompt).input_ids or [checkpoint.config["bos_token_id"]]
        else:
            prompt = list(item.prompt or ())
            if outside := [token for token in item.prompt or () if not 0 <= token < checkpoint.config["vocab_size"]]:
                raise ValueError(f"token {outside[0]} is outside the vocabulary of {checkpoint.config['vocab_size']}")
        return Segment(item, 0, prompt, self._with_limits(len(prompt)), language)

    def _with_limits(self, length: int) -> Rules:
        """Every limit as a count of new tokens, which means the same in every release and every batch."""
        generate, room = self.spec.generate, self.checkpoint.context - length
        most = self.rules.max_new_tokens
        if "max_new_tokens" not in generate and "max_length" in generate:
            most = generate["max_length"] - length
        elif "max_new_tokens" not in generate:
            most = room if self.checkpoint.family == "whisper" else min(most, room)
        if not 0 < most <= room:
            raise ValueError(
                f"{length} tokens and {max(most, 1)} new ones do not fit the model's context of "
                f"{self.checkpoint.context} or max_length; shorten the prompt or change the limit"
            )
        least = self.rules.min_new_tokens or max(0, generate.get("min_length", 0) - length)
        if least > most:
            raise ValueError(f"the minimum of {least} new tokens exceeds the maximum of {most}; lower it")
        return self.rules.model_copy(update={"max_new_tokens": most, "min_new_tokens": least})

    def _segments(self, item: Item) -> list[Segment]:
        start = self._starts[item.id]
        if item.audio is None:
            return [start]
        folder = self._scratch / cache.digest(str(item.audio), self.checkpoint.name)
        if not folder.exists():
            extractor = self.checkpoint.extractor
            audio, size = read_audio(item.audio, extractor.sampling_rate), extractor.n_samples
            folder.mkdir()
            for window, offset in enumerate(range(0, max(len(audio), 1), size)):
                made = extractor(
                    audio[offset : offset + size], sampling_rate=extractor.sampling_rate, return_tensors="np"
                )
                np.save(folder / f"{window:05}.npy", made["input_features"][0].astype(np.float32))
        return [
            Segment(item, window, start.prompt, start.rules, start.language, path)
            for window, path in enumerate(sorted(folder.iterdir()))
        ]
