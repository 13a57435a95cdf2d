"""A case made ready to decode: token ids and features, made once and handed to every target."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure, UsageError
from ..plan import Case, Item
from ..schema import Trace
from ..schema.paths import best
from ..support import cache
from .base import Family, Stretch, family_of
from .requests import request_for
from .segments import Segment
from .sounds import digest_of

__all__ = ["Inputs", "Segment"]


class Inputs:
    """A case's model inputs. Features are stored in `scratch`. Cases may share a `family`, and so its tokenizer."""

    def __init__(self, case: Case, scratch: Path, family: Family | None = None) -> None:
        self.case, self.scratch = case, scratch
        self.family = family or family_of(case)

    @property
    def watchable(self) -> bool:
        """Whether the target's decoding can be traced. If not, it gets only plain calls."""
        return not self.case.by_text

    @property
    def cache_slots(self) -> int:
        """The most tokens that one item can feed, over all its beams."""
        options, starts = self.case.options, self.case.starts.values()
        rows = max(options.num_beams, options.num_return_sequences)
        width, new = max(len(each.prompt) for each in starts), max(each.options.max_new_tokens for each in starts)
        rules = self.case.long_form
        if self.long_clips:  # with timestamps, the prefix is one shorter
            rules, new = self.family.long_form(self.case.generate | {"return_timestamps": True}), new + 1
        if rules and rules.condition_on_prev_tokens:
            return min(width + rules.context // 2 + new, rules.context) + (rows - 1) * new
        return width + rows * new

    @property
    def long_clips(self) -> list[Item]:
        """The clips that need several windows, where the workload does not say how those are to be found."""
        if self.case.long_form or not self._cuts_in_pauses:
            return []
        return [item for item in self.case.items if len(self._stretches(item)) > 1]

    def make_features(self) -> None:
        """Computes all features before any decoding, so that a damaged clip is found before any cell is measured."""
        problems = []
        for item in self.case.items:
            try:
                self._stretches(item)
            except UsageError as error:
                problems.append(f"{item.where}: {error}")
            except OSError as error:
                where = f"cannot write features to {tempfile.gettempdir()}: {error}"
                raise CannotMeasure(f"{where}; free 3 MB for each 30 s of audio, or set TMPDIR") from error
        if problems:
            raise UsageError("\n".join(problems))

    def segments(self) -> Iterator[Segment]:
        """Every segment that the reference may be asked to decode."""
        for batch in self.batches():
            for segment in batch:
                yield segment
                if (longer := self.past_the_prefix(segment)) != segment:
                    yield longer

    def windows_in(self, segment: Segment) -> int:
        """The fewest windows that decoding the segment takes: 1 unless it is a whole clip."""
        rules = self.case.long_form
        return math.ceil(segment.stretch.frames / rules.window_frames) if rules and segment.stretch else 1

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
            if case.call is None:
                stretches = self._stretches(item)
            else:
                stretches = [self.family.as_a_runtime_reads(item, self.scratch)]
            shared = (start.prompt, start.options, start.language, case.lengths, len(start.prompt))
            for window, stretch in enumerate(stretches):
                yield Segment(item, window, *shared, stretch)

    def _stretches(self, item: Item) -> Sequence[Stretch | None]:
        return self.family.stretches(item, self.scratch, self.case.long_form is not None, self._cuts_in_pauses)

    @property
    def _cuts_in_pauses(self) -> bool:
        """Whether long clips are cut at pauses. Writing return_timestamps = false asks for fixed windows."""
        return "return_timestamps" not in self.case.generate

    def _call_of(self, segment: Segment) -> Any:
        limit = segment.lengths.get("max_length", segment.options.max_new_tokens)
        return segment.language, limit, self.family.prompt_options(segment.prompt)

    def past_the_prefix(self, segment: Segment) -> Segment:
        """The segment with the limit of a release that does not count Whisper's prefix in max_length."""
        if "max_length" not in segment.lengths or self.case.long_form:
            return segment
        end = min(segment.lengths["max_length"] + self.family.uncounted(segment.width), self.family.context)
        return replace(segment, options=replace(segment.options, max_new_tokens=end - segment.width))

    def request(self, batch: list[Segment], feed: str | None = None) -> dict[str, Any]:
        """The fields of backends.request.Request. `feed` overrides the workload's, for a decode to compare it with."""
        return request_for(self.case, self.family, batch, feed)

    def spelled(self, trace: Trace, segment: Segment) -> Trace:
        """The trace with its text and pieces added, so that nothing after measuring needs a tokenizer."""
        named = trace.tokens_named()
        if self.family.has_prefix or segment.options.repetition_penalty != 1 or segment.options.no_repeat_ngram_size:
            named |= {token for token in segment.prompt if token is not None}
        text = self.family.text(best(trace, segment.options))
        spelled: dict[str, Any] = {"pieces": self.family.pieces(named), "text": text}
        if rules := self.case.long_form:
            spelled["text"] = self._words(best(trace, segment.options), rules.first_timestamp)
            if trace.segments is not None:
                texts = (each.text or self._words(each.tokens, rules.first_timestamp) for each in trace.segments)
                spelled["segments"] = [each.model_copy(update={"text": next(texts)}) for each in trace.segments]
        return trace.model_copy(update=spelled)

    def _words(self, tokens: list[int], first_timestamp: int) -> str:
        return self.family.text([token for token in tokens if token < first_timestamp])

    def accepted_key(self, segment: Segment) -> str:
        """The segment's key in an accepted file. Other items affect it only if their padding changes its limits."""
        options = sorted(self.case.generate.items()), self.case.attention_mask
        place = segment.window if segment.seek is None else [segment.seek, segment.temperature]
        parts: list[Any] = [self.case.model.digest, digest_of(segment.item), place, segment.prompt, options]
        if segment.options != self.case.starts[segment.item.id].options:
            parts.append([segment.options.max_new_tokens, segment.options.min_new_tokens])
        if (part := segment.stretch) and self._cuts_in_pauses and part.end - part.start < part.sound.length:
            parts.append([part.start, part.end])
        return cache.digest(*parts)
