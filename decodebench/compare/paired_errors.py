"""Whether one side makes more errors than another on the same clips, and whether the clips are enough to tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, hypot, inf, sqrt
from typing import NamedTuple

from .statistics import t_quantile

TAIL = 0.025  # of a 95% interval
NORMAL_REACH = 1.96  # the same, in standard errors
GROSS = 0.10  # a loss this far beyond a limit is tested word by word, since it needs no more clips to matter
ROUNDING = 1e-9


class Clip(NamedTuple):
    before: int  # errors
    after: int
    length: int


@dataclass(frozen=True)
class PairedErrors:
    clips: Sequence[Clip]

    @property
    def before(self) -> float:
        return sum(clip.before for clip in self.clips) / self._length

    @property
    def after(self) -> float:
        return sum(clip.after for clip in self.clips) / self._length

    @property
    def rise(self) -> float:
        return self.after - self.before

    @property
    def interval(self) -> tuple[float, float] | None:
        """Student's 95% interval of the rise, with each clip as one observation."""
        if len(self.clips) < 2:
            return None
        reach = self._error and self._error * t_quantile(len(self.clips) - 1, TAIL)
        return self.rise - reach, self.rise + reach

    def exceeds(self, margin: float) -> bool:
        return self.rise > margin + ROUNDING

    def surely_exceeds(self, margin: float) -> bool:
        excess = self.rise - margin
        if excess >= GROSS - ROUNDING and excess > NORMAL_REACH * self._counting_error:
            return True
        low, _ = self.interval or (-inf, inf)
        return low > margin + ROUNDING

    def clips_needed(self, margin: float) -> int | None:
        """About how many such clips would confirm a rise beyond `margin`. None if there is no such rise in doubt."""
        if not self.exceeds(margin) or self.surely_exceeds(margin):
            return None
        count = len(self.clips)
        # Two more, because Student's interval is wider than the normal one.
        return max(count, ceil(count * (NORMAL_REACH * self._error / (self.rise - margin)) ** 2)) + 2

    @property
    def _length(self) -> int:
        return max(1, sum(clip.length for clip in self.clips))

    @property
    def _counting_error(self) -> float:
        """The rise's standard error if words changed independently of each other."""
        return sqrt(sum(abs(clip.after - clip.before) for clip in self.clips)) / self._length

    @property
    def _error(self) -> float:
        """The rise's standard error over clips, with a floor in case all clips happen to change alike."""
        count, rise = len(self.clips), self.rise
        spread = hypot(*(clip.after - clip.before - rise * clip.length for clip in self.clips))
        return max(spread * sqrt(count / max(1, count - 1)) / self._length, self._counting_error)
