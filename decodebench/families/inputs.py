"""A case made ready to decode: token ids and features, made once and handed to every target."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import CannotMeasure, UsageError
from ..plan import COUNT_OF, Case, Item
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
    lengths: dict[str, int]  # as the case's
    width: int  # of its batch, after which `options` count the new tokens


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
                where = f"cannot write features to {tempfile.gettempdir()}: {error}"
                raise CannotMeasure(f"{where}; free 1 MB for each 30 s of audio, or set TMPDIR") from error
        if problems:
            raise UsageError("\n".join(problems))

    def segments(self) -> Iterator[Segment]:
        """Each that the reference may be asked for."""
        for batch in self.batches():
            for segment in batch:
                yield segment
                if (longer := self.past_the_prefix(segment)) != segment:
                    yield longer

    def batches(self) -> Iterator[list[Segment]]:
        """In the items' order. Neighbours share a batch only if one generate() call can serve them."""
        for _, alike in groupby(self._segments_alone(), self._call_of):
            while batch := list(islice(alike, self.case.batch_size)):
                widest = max(batch, key=lambda segment: segment.width)
                yield [replace(segment, options=widest.options, width=widest.width) for segment in batch]

    def _segments_alone(self) -> Iterator[Segment]:
        case = self.case
        for item in case.items:
            start = case.starts[item.id]
            width = len(start.prompt)
            for window, features in enumerate(self.family.windows(item, self._scratch)):
                yield Segment(item, window, start.prompt, start.options, start.language, features, case.lengths, width)

    @staticmethod
    def _call_of(segment: Segment) -> tuple[str | None, int]:
        return segment.language, segment.lengths.get("max_length", segment.options.max_new_tokens)

    def past_the_prefix(self, segment: Segment) -> Segment:
        """As it is for a release that does not count Whisper's prefix in max_length."""
        if "max_length" not in segment.lengths:
            return segment
        end = min(segment.lengths["max_length"] + self.family.uncounted(segment.width), self.family.context)
        return replace(segment, options=segment.options.model_copy(update={"max_new_tokens": end - segment.width}))

    def request(self, batch: list[Segment], feed: str | None = None) -> dict[str, Any]:
        """The fields of backends.request.Request. With `feed`, of a decode that the workload's own is compared with."""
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
            "lengths": self._lengths(batch, as_written=feed is None),
        }
        if first.features:
            request["features"] = np.stack([np.load(str(segment.features)) for segment in batch])
            request["language_ids"] = self.family.language_ids
        return request

    def _lengths(self, batch: list[Segment], as_written: bool) -> dict[str, int | None]:
        """A length means another count of new tokens at another width or in another release; those get the counts."""
        first = batch[0]
        if as_written and first.width == max(len(segment.prompt) for segment in batch):
            written = {key: value for key, value in self.case.generate.items() if key in COUNT_OF}
            return written | first.lengths | {COUNT_OF[key]: None for key in first.lengths}
        return {"min_length": 0} if "min_length" in first.lengths else {}  # or the checkpoint's would act as well

    def spelled(self, trace: Trace, segment: Segment) -> Trace:
        """With its text, so that nothing after measuring needs a tokenizer."""
        named = trace.tokens_named()
        if self.family.has_prefix:
            named |= {token for token in segment.prompt if token is not None}
        text = self.family.text(best(trace, segment.options))
        return trace.model_copy(update={"pieces": self.family.pieces(named), "text": text})

    def accepted_key(self, segment: Segment) -> str:
        """The same whatever other items the workload holds, unless their padding changes its limits."""
        audio = segment.item.audio and cache.file_digest(segment.item.audio)
        options = sorted(self.case.generate.items()), self.case.attention_mask
        parts = [self.case.model.digest, audio, segment.window, segment.prompt, options]
        if segment.options != self.case.starts[segment.item.id].options:
            parts.append([segment.options.max_new_tokens, segment.options.min_new_tokens])
        return cache.digest(*parts)
