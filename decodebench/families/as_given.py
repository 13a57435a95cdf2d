"""A case's items as a user gives them to an application or a server: a clip's file, a prompt or messages."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..plan import Item
from .base import Stretch
from .inputs import Inputs, Segment

WINDOW_S = 30  # a target's `timeout` applies to each this many seconds of a clip


class AsGiven(Inputs):
    """Whole items, with no options."""

    @property
    def watchable(self) -> bool:
        return False

    @property
    def long_clips(self) -> list[Item]:
        """Always empty: the application or server handles long clips itself."""
        return []

    def batches(self) -> Iterator[list[Segment]]:
        firsts = (each for each in self._segments_alone() if each.window == 0)
        whole = (replace(each, stretch=each.stretch and _all_of(each.stretch)) for each in firsts)
        while batch := list(islice(whole, self.case.batch_size)):
            yield batch

    def request(self, batch: list[Segment], feed: str | None = None) -> dict[str, Any]:
        request: dict[str, Any] = {"family": self.case.family, "prompts": [each.prompt for each in batch]}
        request |= {"options": asdict(batch[0].options), "generate": {}, "fields": self.case.fields}
        request |= _as_sent(self, batch)
        windows = [max(1, math.ceil(each.stretch.seconds / WINDOW_S)) for each in batch if each.stretch]
        return request | {"whole_clips": True, "frames": windows, "window_frames": 1} if windows else request


class Served(Inputs):
    """Prompts and their options, for a server. Each is a request of its own, so none is padded."""

    @property
    def watchable(self) -> bool:
        """Whether a server's log-probabilities can be checked. They come before its penalties and truncation."""
        options = self.case.options
        plain = options.repetition_penalty == 1 and not (options.suppress_tokens or options.min_new_tokens)
        return plain and not (
            options.do_sample or options.searches.presence_penalty or options.searches.frequency_penalty
        )

    def request(self, batch: list[Segment], feed: str | None = None) -> dict[str, Any]:
        return super().request(batch, feed) | _as_sent(self, batch) | {"shows_scores": self.watchable}

    def _call_of(self, segment: Segment) -> Any:
        return segment.options


def _all_of(stretch: Stretch) -> Stretch:
    return replace(stretch, end=stretch.sound.length)


def _as_sent(inputs: Inputs, batch: list[Segment]) -> dict[str, Any]:
    given = [_given(segment, inputs.scratch) for segment in batch]
    return {"given": given, "concurrency": inputs.case.concurrency}


def _given(segment: Segment, scratch: Path) -> dict[str, Any]:
    item, stretch = segment.item, segment.stretch
    if stretch is None or item.audio is None:
        return {"prompt": item.messages or item.prompt}
    language = segment.language and segment.language.strip("<|>")
    clip: dict[str, Any] = {"audio": str(item.audio.absolute()), "language": language, "prompt": item.prompt}
    if item.part_s:
        clip |= {"samples": stretch.sound.read(), "rate": stretch.rate, "folder": str(scratch)}
    return clip
