"""Which batches are watched even if their outputs are right: a few that differ as much as the workload allows."""

import math
from functools import cached_property

from ..families.inputs import Inputs, Segment
from ..schema.paths import best
from .probing import Probing

MOST_WATCHED = 8  # a workload with no more items is watched whole


class Sample:
    def __init__(self, inputs: Inputs, floors: bool) -> None:
        self._inputs, self._floors = inputs, floors
        self._extremes: dict[str, tuple[tuple[int, bool], Probing]] = {}

    @cached_property
    def _items(self) -> set[str]:
        """The ids of the items to watch. Computed lazily, since a skipped cell makes no features."""
        inputs, sizes = self._inputs, dict[str, float]()
        for segment in inputs.segments():
            sizes[segment.item.id] = segment.stretch.sound.length if segment.stretch else len(segment.prompt)
        return set(sizes if _needs_all(inputs, self._floors) else _spread(sizes, inputs.case.batch_size))

    def __contains__(self, batch: list[Segment]) -> bool:
        return any(segment.item.id in self._items for segment in batch)

    def note(self, probing: Probing) -> None:
        """Tracks the batches that went furthest and ended soonest. Call it for every batch once it is examined."""
        for segment, output in zip(probing.batch, probing.outputs, strict=True):
            length = len(best(output, segment.options))
            for name, size in (("furthest", len(segment.prompt) + length), ("soonest", -length)):
                rank = size, probing.watched
                if name not in self._extremes or rank > self._extremes[name][0]:
                    self._extremes[name] = rank, probing

    def by_output(self) -> list[Probing]:
        """The batches that went furthest into the context and that ended soonest, unless they were watched."""
        return [each for each in dict.fromkeys(each for _, each in self._extremes.values()) if not each.watched]


def _needs_all(inputs: Inputs, floors: bool) -> bool:
    """Whether to watch every item: there are few, a floor needs their scores, or only steps show sampled beams."""
    options = inputs.case.options
    return len(inputs.case.items) <= MOST_WATCHED or floors or (options.do_sample and options.num_beams > 1)


def _spread(sizes: dict[str, float], batch_size: int) -> list[str]:
    """The first item, the longest, the shortest, the last and the middle one. Fewer if the batches are larger."""
    items = list(sizes)
    by_need = [items[0], max(items, key=sizes.__getitem__), min(items, key=sizes.__getitem__)]
    by_need = list(dict.fromkeys([*by_need, items[-1], items[len(items) // 2]]))
    return by_need[: max(2, math.ceil(len(by_need) / batch_size))]
