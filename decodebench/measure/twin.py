"""Sets a cell's tolerances in reduced precision, from its twin and the rounding noise measured in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .. import weights
from ..errors import CannotMeasure
from ..families.inputs import Inputs
from ..precisions import tolerance_for
from ..schema import Conditions, Noise, Range, Row, TwinWeights
from ..schema.paths import replayed_part
from ..schema.twins import FP16_MAX, RANGE_NOTE
from ..support.text import counted
from .arithmetic import INTEGER_CACHES, has_coarser_cache, judged_at
from .probing import Decoded
from .reference import GREEDY, Output, Reference, Twin, Wanted

ENOUGH_STEPS, FEWEST_STEPS = 300, 60  # steps to measure noise on; with too few, rounding is redone with new seeds
MOST_ROUNDINGS, MOST_SEGMENTS = 4, 12
CLOSE_TOKENS = 4  # a step's best few, between which rounding may decide
SMALL_MARGIN = 2  # other inputs may well give values this many times as large
RANGED_SEGMENTS = 2


@dataclass
class _Errors:
    """The errors that rounding makes in the scores, one entry for each step."""

    gaps: list[float] = field(default_factory=list)  # between the best two tokens
    squares: list[float] = field(default_factory=list)
    spans: list[float] = field(default_factory=list)
    divergences: list[float] = field(default_factory=list)

    def add(self, exact: Row, rounded: Row) -> None:
        found = dict(rounded.top)
        pairs = np.array([(score, found[token]) for token, score in exact.top if token in found])
        if len(pairs) < 2 or exact.normaliser is None or rounded.normaliser is None:
            return
        shifts = pairs[:, 1] - pairs[:, 0]
        chances = np.exp(pairs[:, 0] - exact.normaliser)
        self.gaps.append(pairs[0, 0] - pairs[1, 0])
        self.squares.append(float(np.mean((shifts[1:CLOSE_TOKENS] - shifts[0]) ** 2)))
        self.spans.append(float(np.ptp(shifts)))
        self.divergences.append(float(chances @ (shifts - np.average(shifts, weights=chances)) ** 2) / 2)

    @property
    def noise(self) -> Noise | None:
        if not self.gaps:
            return None
        gap = max(math.sqrt(np.mean(self.squares)), 1e-6)
        regret = np.mean([each * math.erfc(each / gap / math.sqrt(2)) / 2 for each in self.gaps])
        figures = {"gap": gap, "worst": max(self.spans), "kl_divergence": np.mean(self.divergences), "regret": regret}
        return Noise(steps=len(self.gaps), **{name: float(f"{value:.3g}") for name, value in figures.items()})


class Yardstick:
    """Turns `reference` into the cell's twin, and updates the tolerances in `conditions` as noise is measured."""

    def __init__(
        self, reference: Reference, conditions: Conditions, precision: str, written: Mapping[str, float], ranged: bool
    ) -> None:
        self.conditions, self.precision, self._written = conditions, precision, written
        self._reference, self._declared = reference, precision
        self._errors, self._ranged = _Errors(), 0 if ranged else RANGED_SEGMENTS
        self._measured: dict[tuple[str, int], int] = {}  # the length of each path, by item and window
        self._notes: list[str] = []
        self._begun = False
        self._weights: TwinWeights | None = None
        self._update()

    def begin(
        self, inputs: Inputs, places: Sequence[Path], is_theirs: bool, arithmetic: Mapping[str, str] = {}
    ) -> None:
        """Sets up the twin, once. `places` may contain the target's weights; `arithmetic` is what it computed in."""
        if self._begun:
            return
        self._begun, self.precision = True, judged_at(self.precision, arithmetic)
        self._cache = {"cache": arithmetic["cache"]} if arithmetic.get("cache") in INTEGER_CACHES else {}
        self._update(coarser_cache=has_coarser_cache(arithmetic))
        files = weights.weight_files(places) if is_theirs or self._declared != "fp32" else []
        if files or self.precision != "fp32":
            twin = Twin(self._declared, self._widened(files))
            self._weights = self._reference.weights_of(inputs, twin) if twin.weights else None
            self._update(weights=self._weights)
            self._reference.twin = twin if self.precision != "fp32" else None
            self._note_unread(files)

    def start_from(self, conditions: Conditions) -> None:
        """Replaces the conditions, for outputs that turn out to be made under others. The twin stays."""
        self.conditions = conditions
        self._update(weights=self._weights)

    def measure(self, batches: Sequence[Decoded]) -> None:
        """Measures noise and ranges, along the reference's tokens if any, so that no fault widens its own tolerance."""
        paths = [each for decoded in batches for each in _paths(decoded)]
        if not paths:
            return
        inputs = batches[0].inputs
        self.watch_ranges(inputs, paths[: RANGED_SEGMENTS - self._ranged])
        self._ranged = min(RANGED_SEGMENTS, self._ranged + len(paths))
        if self._reference.twin and (paths := self._still_wanted(paths)):
            self._measure_noise(inputs, paths)

    def watch_ranges_of(self, decoded: Decoded) -> None:
        self.watch_ranges(decoded.inputs, _paths(decoded)[:RANGED_SEGMENTS])

    def watch_ranges(self, inputs: Inputs, paths: Sequence[Wanted]) -> None:
        largest: dict[tuple[str, str], Range] = {}
        found = [each for path in paths for each in self._reference.ranges(inputs, path)]
        for each in sorted([*self.conditions.ranges, *found], key=lambda each: -each.value):
            largest.setdefault((each.place, each.op), each)
        self._update(ranges=[each for each in largest.values() if each.value * SMALL_MARGIN > FP16_MAX][:4])

    @property
    def notes(self) -> list[str]:
        tight = self.conditions.ranges[:1] if self.precision in ("fp32", "fp16") else []
        unread = self._notes if self.precision != "fp32" else []  # only a twin needs the weights
        return unread + [f"{RANGE_NOTE}{each}, and fp16 holds {FP16_MAX:,.0f}" for each in tight]

    def _widened(self, files: list[Path]) -> Path | None:
        try:
            return weights.widened(files) if files else None
        except weights.UnreadableWeights as error:
            self._notes.append(f"the weights of {error}, so the checkpoint's stand in for them")
            return None

    def _note_unread(self, files: list[Path]) -> None:
        found = self.conditions.weights
        if found and not (found.read or found.wrong):
            names = ", ".join(file.name for file in files)
            self._notes.append(f"none of the checkpoint's {counted(found.unread, 'weight')} was found in {names}")

    def _still_wanted(self, paths: list[Wanted]) -> list[Wanted]:
        """The paths to measure, longest first, as noise may grow with context. A far longer one is always taken."""
        wanted, steps = [], len(self._errors.gaps)
        for path in sorted(paths, key=_length, reverse=True):
            key, longest = (path.segment.item.id, path.segment.window), max(self._measured.values(), default=0)
            has_room = steps < ENOUGH_STEPS and len(self._measured) < MOST_SEGMENTS
            if key not in self._measured and (has_room or _length(path) > 2 * longest):
                self._measured[key] = _length(path)
                wanted.append(path)
                steps += len(path.outputs[0].tokens)
        return wanted

    def _measure_noise(self, inputs: Inputs, paths: list[Wanted]) -> None:
        exact = list(self._reference.replay(inputs, paths))
        for seed in range(MOST_ROUNDINGS):
            if seed and len(self._errors.gaps) >= FEWEST_STEPS:
                break
            with self._reference.altered(noise=self.precision, seed=seed, **self._cache):
                rounded = list(self._reference.replay(inputs, paths))
            for ours, theirs in zip(exact, rounded, strict=True):
                if error := ours.error or theirs.error:
                    raise CannotMeasure(f"the noise of {self.precision} could not be measured: {error}")
                for replay, other in zip(ours.replays, theirs.replays, strict=False):
                    for row, rounded_row in zip(replay.rows, other.rows, strict=True):
                        self._errors.add(row, rounded_row)
        self._update(noise=self._errors.noise)

    def _update(self, **fields: object) -> None:
        conditions = self.conditions.model_copy(update=fields)
        tolerance = tolerance_for(self.precision, self._written, conditions.noise, conditions.options)
        self.conditions = conditions.model_copy(update={"tolerance": tolerance})


def _paths(decoded: Decoded) -> list[Wanted]:
    """For each segment, tokens to replay greedily, with no cut or other option that would hide a score."""
    plainly = GREEDY | dict.fromkeys(decoded.inputs.case.unjudged_options)
    found = []
    for segment, output, expected in decoded.compared():
        trace = expected or output
        tokens = replayed_part(trace.sequences[0], segment.options) if trace.sequences else []
        if decoded.can_feed(tokens) and not segment.sibling:
            found.append(Wanted(segment, [Output(tokens, trace.prefix)], plainly))
    return found


def _length(path: Wanted) -> int:
    return len(path.segment.prompt) + len(path.outputs[0].tokens)
