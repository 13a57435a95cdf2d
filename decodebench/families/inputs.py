"""A case made ready to decode: token ids and features, made once and handed to every target."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CannotMeasure, UsageError
from ..plan import Case, Item
from ..schema import Options, Trace
from ..schema.paths import best
from ..support import cache
from .base import Family, family_of


@dataclass(frozen=True)
class Segment:
    """What is decoded in one go: a prompt, or one window of a clip."""

    item: Item
    window: int
    prompt: list[int | None]
    options: Options
    language: str | None
    features: Path | None


class Inputs:
    """Features wait in `scratch`. Cases of one model may share a `family`, and so its tokenizer."""

    def __init__(self, case: Case, scratch: Path, family: Family | None = None) -> None:
        self.case, self._scratch = case, scratch
        self.family = family or family_of(case)

    @property
    def cache_slots(self) -> int:
        """The most tokens that one item can feed, over all its beams."""
        options, starts = self.case.options, self.case.starts.values()
        rows = max(options.num_beams, options.num_return_sequences)
        return max(len(each.prompt) for each in starts) + rows * max(each.options.max_new_tokens for each in starts)

    def make_features(self) -> None:
        """Ahead of any decoding, so that a clip which turns out to be damaged costs no finished cell."""
        problems = []
        for item in self.case.items:
            try:
                self.family.windows(item, self._scratch)
            except UsageError as error:
                problems.append(f"{item.where}: {error}")
            except OSError as error:
                where = f"cannot write features to {self._scratch.parent}: {error}"
                raise CannotMeasure(f"{where}; free 1 MB for each 30 s of audio, or set TMPDIR") from error
        if problems:
            raise UsageError("\n".join(problems))

    def segments(self) -> Iterator[Segment]:
        for item in self.case.items:
            start = self.case.starts[item.id]
            for window, features in enumerate(self.family.windows(item, self._scratch)):
                yield Segment(item, window, start.prompt, start.options, start.language, features)

    def batches(self) -> Iterator[list[Segment]]:
        """In the items' order. Neighbours share a batch only if one generate() call can serve them."""
        for _, alike in groupby(self.segments(), lambda segment: (segment.language, segment.options)):
            batch: list[Segment] = []
            for segment in alike:
                batch.append(segment)
                if len(batch) == self.case.batch_size:
                    yield batch
                    batch = []
            if batch:
                yield batch

    def request(self, batch: list[Segment], feed: str | None = None) -> dict[str, Any]:
        """The fields of backends.request.Request."""
        case, first = self.case, batch[0]
        generate = case.library_options | {"max_new_tokens": first.options.max_new_tokens}
        if first.options.min_new_tokens:
            generate["min_new_tokens"] = first.options.min_new_tokens
        request = {
            "family": case.family,
            "prompts": [segment.prompt for segment in batch],
            "options": first.options.model_dump(),
            "generate": generate | self.family.library_options(first.language, case.generate),
            "other_options": case.other_options,
            "feed": feed or case.feed,
            "attention_mask": case.attention_mask,
            "seed": case.seed,
        }
        if first.features:
            request["features"] = np.stack([np.load(str(segment.features)) for segment in batch])
            request["language_ids"] = self.family.language_ids
        return request

    def spelled(self, trace: Trace, segment: Segment) -> Trace:
        """With its text, so that nothing after measuring needs a tokenizer."""
        named = trace.tokens_named()
        if self.family.has_prefix:
            named |= {token for token in segment.prompt if token is not None}
        text = self.family.text(best(trace, segment.options))
        return trace.model_copy(update={"pieces": self.family.pieces(named), "text": text})

    def accepted_key(self, segment: Segment) -> str:
        """The same whatever other items the workload holds, or a run chooses."""
        audio = segment.item.audio and cache.file_digest(segment.item.audio)
        options = sorted(self.case.generate.items()), self.case.attention_mask
        return cache.digest(self.case.model.digest, audio, segment.window, segment.prompt, options)
