"""One side of a cell in running workers. It is timed batch by batch, and must repeat the tokens that were judged."""

from collections import defaultdict
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path

from rapidfuzz.distance import Indel

from ..errors import CannotMeasure, Fault
from ..families.inputs import Inputs, Segment
from ..measure.front_ends import with_front_end
from ..measure.lengths import as_the_target_counts
from ..measure.processing import with_own_inputs
from ..measure.sessions import Session
from ..measure.walks import timed_calls
from ..schema import Trace
from ..schema.paths import best
from .alternation import Sample, together
from .sides import Sighting
from .worktrees import Worktree

LEAST_ALIKE = 0.6  # the lowest character similarity at which two texts count as the same


class WrongOutput(CannotMeasure):
    """A side gave other tokens than in its run, so its time is meaningless."""

    def __init__(self, side: Sighting, item: str) -> None:
        super().__init__(f"item {item} gave other tokens than in run {side.run.id}")
        self.side = side


@dataclass(frozen=True)
class Batch:
    session: Session
    inputs: Inputs
    segments: list[Segment]


@dataclass
class Rebuilt:
    side: Sighting
    work: list[Batch]
    worktree: Worktree | None  # None if it runs in the checkout
    repeats_its_run: bool  # it has the same weights, items, options and kind of machine as its run
    other_weights: bool
    _fed: dict[int, list[Segment]] = field(default_factory=dict)
    _decoded: list[tuple[Segment, Trace]] = field(default_factory=list)

    @property
    def batches(self) -> int:
        return len(self.work)

    @property
    def sessions(self) -> list[Session]:
        """The distinct sessions. Only whole-graph exports need several, since each language has its own file."""
        return list(dict.fromkeys(batch.session for batch in self.work))

    def start(self) -> Sample:
        firsts = {batch.session: at for at, batch in reversed(list(enumerate(self.work)))}
        peaks = [self._time(at)[0].memory for at in firsts.values()]
        for session in self.sessions:
            self._require_same_versions(session.launch.exporter_versions | session.facts["versions"])
            if self.worktree:
                self.worktree.require_own_files(map(Path, session.touched.read))
            peaks.append(session.facts.get("load_memory") or 0)
        self._decoded = []
        return Sample(sum(session.facts["load_s"] for session in self.sessions), 0.0, max(peaks))

    def decode(self, batch: int) -> Sample:
        sample, outputs = self._time(batch)
        self._decoded += zip(self.work[batch].segments, outputs, strict=True)
        if batch == self.batches - 1:  # a long clip may span several batches
            decoded, self._decoded = self._decoded, []
            self._require_same_outputs(decoded)
        return sample

    def stop(self) -> None:
        for session in self.sessions:
            session.close()

    def _time(self, at: int) -> tuple[Sample, list[Trace]]:
        session, inputs = self.work[at].session, self.work[at].inputs
        with chdir(self.worktree.cwd if self.worktree else Path()):  # a worker may start at any call
            if at not in self._fed:
                fed = with_own_inputs(session, inputs, self.work[at].segments, inputs.scratch)
                fed = with_front_end(session, inputs, fed, inputs.scratch)
                self._fed[at] = fed if inputs.case.long_form else as_the_target_counts(session, inputs, fed)
            outputs, calls = timed_calls(session, inputs, self._fed[at])
        for output in outputs:
            if output.error or output.bad_output:
                raise Fault(output.error or "its output is not a model's")
        peaks = [(each.get("peak_memory") or 0) + (each.get("peak_gpu_memory") or 0) for each in calls]
        samples = [Sample(each["total_s"], each["cpu_s"], peak) for each, peak in zip(calls, peaks, strict=True)]
        return together(samples), outputs

    def _require_same_outputs(self, decoded: list[tuple[Segment, Trace]]) -> None:
        """Raises WrongOutput if unsampled output changed. A search that cannot be replayed need only be similar."""
        inputs, by_item = self.work[0].inputs, defaultdict(list)
        for segment, output in decoded if self.repeats_its_run else ():
            if not (segment.options.do_sample or any(window.temperature for window in output.windows)):
                by_item[segment.item.id].append((output, best(output, segment.options)))
        for item in (item for item in self.side.cell.items if item.id in by_item):
            if inputs.watchable or not inputs.family.has_tokenizer:
                is_same = [token for _, tokens in by_item[item.id] for token in tokens] == item.tokens
            else:
                text = "".join(output.text or inputs.family.shown_text(tokens) for output, tokens in by_item[item.id])
                is_same = Indel.normalized_similarity(text.strip(), item.text.strip()) >= LEAST_ALIKE
            if not is_same:
                raise WrongOutput(self.side, item.id)

    def _require_same_versions(self, versions: dict[str, str]) -> None:
        for package, recorded in self.side.cell.versions.items():
            if versions.get(package, recorded) != recorded:
                raise CannotMeasure(f"a side ran on {package} {recorded}, and its pins now give {versions[package]}")
