"""One batch, and the decodes of it that have been made so far."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from ..errors import CannotWatch, Fault
from ..families.inputs import Inputs, Segment
from ..schema import Probe, Trace
from ..schema.evidence import judged_probe
from ..schema.paths import with_final_eos
from ..support.turns import Turns
from .latency import Timing
from .sessions import Session

Decodes = dict[str, list[Trace]]  # of one segment, by probe


@dataclass(eq=False)
class Decoded:
    """A batch and its decodes: all that the reference needs to examine outputs, wherever they were made."""

    inputs: Inputs
    batch: list[Segment]
    decodes: list[Decodes]  # for each segment

    def add(self, probe: Probe, traces: list[Trace | None] | list[Trace]) -> None:
        """Adds a probe's traces: one for each segment, or None to skip it."""
        for decodes, trace in zip(self.decodes, traces, strict=True):
            if trace:
                decodes.setdefault(probe, []).append(trace)

    def segments(self) -> Iterator[tuple[Segment, Decodes]]:
        return zip(self.batch, self.decodes, strict=True)

    @property
    def outputs(self) -> list[Trace]:
        """For each segment, the decode that is judged."""
        return [decodes[judged_probe(decodes)][0] for decodes in self.decodes]

    @property
    def sampled(self) -> bool:
        return self.batch[0].options.do_sample

    @property
    def of_whole_clips(self) -> bool:
        return self.inputs.case.long_form is not None and self.batch[0].seek is None

    def compared(self) -> Iterator[tuple[Segment, Trace, Trace | None]]:
        """Each segment with its judged decode, and the reference's if that gave tokens."""
        for (segment, decodes), output in zip(self.segments(), self.outputs, strict=True):
            yield segment, output, next((each for each in decodes.get("reference", ()) if each.sequences), None)

    def can_feed(self, tokens: list[int]) -> bool:
        return bool(tokens) and all(0 <= token < self.inputs.family.vocabulary for token in tokens)


@dataclass(eq=False)
class Probing(Decoded):
    """A batch with the target's session, so that it can be decoded again in other ways."""

    session: Session
    turns: Turns
    diagnosed: bool = False  # it is decoded in every way that applies
    timed: bool = False  # among the items whose cost is measured, even if no samples are wanted
    samples: int = 0  # timed decodes that are wanted
    draw_budget: float = 0  # this batch's share of a sampled cell's, in tokens
    reply: dict[str, Any] = field(default_factory=dict)  # to the watched decode
    timings: list[Timing] = field(default_factory=list)
    counts: dict[str, Any] | None = None  # of instructions, under emulation
    watched: bool = False  # true once watching was tried, even if it failed
    unwatchable: list[str] = field(default_factory=list)  # shared by the cell: why watching kills its worker
    lost_worker: bool = False
    fails: bool = False  # some segment has a finding, or no replay to judge it by
    read: Callable[[Segment, Trace], tuple[Segment, Trace]] | None = None  # each reply, if the target is a server

    def add(self, probe: Probe, traces: list[Trace | None] | list[Trace]) -> None:
        if self.read and probe != "forced":
            pairs = [self.read(segment, trace) for segment, trace in zip(self.batch, traces, strict=True) if trace]
            self.batch, traces = [segment for segment, _ in pairs], [trace for _, trace in pairs]
        super().add(probe, traces)

    def watch(self) -> None:
        """Makes the watched decode. If that fails or loses the worker, a plain call follows and warms the next one."""
        self.watched = True
        if self.inputs.watchable:
            traces, self.reply = self.trace(self.inputs.request(self.batch))
            self.add("traced", traces)
        if not self.reply and "untraced" in self.decodes[0]:
            self.lost_worker &= bool(self.decodes[0]["untraced"][0].error)
        elif not self.reply and (timing := self.call_plainly("untraced")):
            self.lost_worker, self.reply = False, {"seconds": timing["total_s"]}

    def trace(
        self, request: dict[str, Any], along: list[list[int]] | None = None
    ) -> tuple[list[Trace], dict[str, Any]]:
        """A watched decode of each item, and the whole reply, which is empty if the worker gave none."""
        self.turns.give_way()
        try:
            if self.unwatchable:
                raise CannotWatch(self.unwatchable[0])
            reply = self.session.call("trace", request, along=along)
        except CannotWatch as error:
            return [Trace(error=str(error))] * len(request["prompts"]), {}
        except Fault as fault:
            self.lost_worker = True
            return [Trace(error=str(fault), timed_out=fault.timed_out)] * len(request["prompts"]), {}
        return [Trace(**item) for item in reply["items"]], reply

    def twin(self, request: dict[str, Any]) -> list[Trace]:
        """Decodes a variant request of the same items: watched, or plainly if watching fails or changes the tokens."""
        watched = [] if any("set-aside" in each for each in self.decodes) else self.trace(request)[0]
        if watched and (self.emulated or not any(each.error for each in watched)):
            return watched
        plain, timing = self._plainly(request)
        if timing is None:
            return watched or plain
        self.lost_worker = False
        omits_eos = self.inputs.family.plain_call_omits_eos and not self.of_whole_clips
        return [with_final_eos(each, self.batch[0].options) for each in plain] if omits_eos else plain

    def call_plainly(self, probe: Probe, **changes: Any) -> Timing | None:
        """Makes the call that users make, and keeps its outputs. None if it failed."""
        traces, timing = self._plainly(self.inputs.request(self.batch) | changes)
        self.add(probe, traces)
        return timing

    def _plainly(self, request: dict[str, Any]) -> tuple[list[Trace], Timing | None]:
        self.turns.give_way()
        try:
            timing = self.session.call("time", request)
        except Fault as fault:
            self.lost_worker |= fault.timed_out
            return [Trace(error=str(fault), timed_out=fault.timed_out)] * len(request["prompts"]), None
        return [Trace(**item) for item in timing["items"]], timing

    def take_samples(self) -> list[Timing]:
        """Times the plain call `samples` times. Returns fewer timings if a call failed."""
        with self.turns.alone():
            way = {"way": "timed"} if self.read else {}
            calls = (self.call_plainly("untraced", **way) for _ in range(self.samples))
            return [timing for timing in takewhile(bool, calls) if timing]

    @property
    def emulated(self) -> bool:
        return self.session.launch.environment.emulated
