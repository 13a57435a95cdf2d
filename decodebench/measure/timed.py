"""The batches of a cell whose cost is measured."""

from dataclasses import replace
from itertools import islice

from ..families.inputs import Inputs, Segment
from ..plan import TimingPlan
from ..schema import Latency, Samples
from ..schema.paths import best
from .latency import latency_of, samples_of
from .probing import Probing
from .walks import outline


class Timed:
    def __init__(self, inputs: Inputs, plan: TimingPlan) -> None:
        self._inputs, self._plan = inputs, plan
        self._wanted = {item.id for item in islice(inputs.case.items, plan.items)}
        self._samples: int | None = None
        self.probings: list[Probing] = []
        self.tokens, self.audio_s = 0, 0.0

    def __contains__(self, batch: list[Segment]) -> bool:
        return batch[0].item.id in self._wanted

    def samples(self, watched: Probing) -> int:
        """How often each batch is to be timed. The first watched decode shows what all of them would take."""
        if self._samples is None:
            windows_in = self._inputs.windows_in
            seen = sum(map(windows_in, watched.batch)) if watched.of_whole_clips else len(watched.batch)
            due = sum(windows_in(each) for batch in self._inputs.batches() if batch in self for each in batch)
            self._samples = self._plan.samples_of(watched.reply.get("seconds", 0.0) * due / seen)
        return self._samples

    def add(self, probing: Probing) -> None:
        for segment, decodes in probing.segments():
            calls = decodes.get("traced", []) + decodes.get("untraced", [])
            counts = (sum(len(best(each, segment.options)) for each in call.windows or [call]) for call in calls)
            self.tokens += next(filter(None, counts), 0)
        if self._plan.processes == 1:  # nothing is stored again, and an hour's scores would fill memory
            probing = replace(probing, decodes=[{"untraced": [outline(each)]} for each in probing.outputs], reply={})
        self.probings.append(probing)

    @property
    def items(self) -> int:
        return len({segment.item.id for probing in self.probings for segment in probing.batch})

    @property
    def complete(self) -> bool:
        return bool(self.probings) and all(probing.timings for probing in self.probings)

    def first_process(self, load_s: float) -> Samples:
        return samples_of([probing.timings for probing in self.probings], load_s)

    def latency(self, processes: list[Samples], emulated: bool) -> Latency:
        calls = sum(probing.timings[0].get("forward_calls", 0) for probing in self.probings)
        counts = {"items": self.items, "tokens": self.tokens, "forward_calls": calls}
        return latency_of(processes, audio_s=self.audio_s or None, emulated=emulated, **counts)
