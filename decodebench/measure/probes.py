"""The ways in which a batch is decoded. Whether one applies follows from facts alone, and never from a verdict."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from ..errors import Fault
from ..families.inputs import Inputs, Segment
from ..schema import Probe, Trace
from ..schema.paths import Tree, best, through_eos
from .latency import Timing
from .reference import Reference
from .sessions import Session

Decodes = dict[str, list[Trace]]  # by probe


@dataclass
class Probing:
    """One batch, and what has been seen of it so far."""

    session: Session
    reference: Reference
    inputs: Inputs
    batch: list[Segment]
    samples: int = 0  # timed decodes that are wanted
    decodes: list[Decodes] = field(init=False)  # one for each segment
    reply: dict[str, Any] = field(init=False)  # to the traced decode
    timings: list[Timing] = field(default_factory=list)
    lost_worker: bool = False

    def __post_init__(self) -> None:
        """The traced decode comes first, and warms the worker for the timed ones."""
        traces, self.reply = self.trace(self.batch)
        self.decodes = [{"traced": [trace]} for trace in traces]

    def run(self, wanted: Collection[Probe]) -> None:
        for name, probe in PROBES.items():
            if name in wanted and (name == "reference" or not self.lost_worker):
                for decodes, traces in zip(self.decodes, probe(self), strict=False):
                    if traces:
                        decodes[name] = traces

    def trace(
        self, batch: list[Segment], feed: str | None = None, along: list[list[int]] | None = None
    ) -> tuple[list[Trace], dict[str, Any]]:
        try:
            reply = self.session.call("trace", self.inputs.request(batch, feed), along=along)
        except Fault as fault:
            self.lost_worker = True
            return [Trace(error=str(fault), timed_out=fault.timed_out)] * len(batch), {}
        return [Trace(**item) for item in reply["items"]], reply

    @property
    def sampled(self) -> bool:
        return self.inputs.case.options.do_sample

    def compared(self) -> list[tuple[Segment, Trace, Trace | None]]:
        """Each segment with its traced decode, and the reference's if that gave tokens."""
        found = []
        for segment, decodes in zip(self.batch, self.decodes, strict=True):
            expected = next((each for each in decodes.get("reference", ()) if each.sequences), None)
            found.append((segment, decodes["traced"][0], expected))
        return found


def _reference(probing: Probing) -> list[list[Trace]]:
    """The reference's own decode."""
    if probing.sampled:
        return []
    return [[probing.reference.trace(probing.inputs, segment)] for segment in probing.batch]


def _untraced(probing: Probing) -> list[list[Trace]]:
    """The plain call that users make. These are the decodes that are timed."""
    failed = probing.decodes[0]["traced"][0].error
    if probing.session.launch.environment.emulated:
        # Emulation is too slow to decode twice, and its times gate nothing.
        if probing.samples and not failed:
            probing.timings = [{"total_s": probing.reply["seconds"]}]
        return []
    if not (probing.samples or failed):
        return []
    request = probing.inputs.request(probing.batch)
    try:
        timings = [probing.session.call("time", request) for _ in range(max(probing.samples, 1))]
    except Fault as fault:
        probing.lost_worker = fault.timed_out
        return [[Trace(error=str(fault), timed_out=fault.timed_out)]] * len(probing.batch)
    probing.timings = timings[: probing.samples]
    return [[Trace(**timing["items"][at]) for timing in timings] for at in range(len(probing.batch))]


def _alone(probing: Probing) -> list[list[Trace]]:
    """Each segment without the rest of its batch."""
    if probing.sampled or len(probing.batch) == 1:
        return []
    return [probing.trace([segment])[0] for segment in probing.batch]


def _by_ids(probing: Probing) -> list[list[Trace]]:
    """Fed ids, where the workload feeds embeddings."""
    if probing.sampled or probing.inputs.case.feed != "embeds":
        return []
    return [[trace] for trace in probing.trace(probing.batch, "ids")[0]]


def _forced(probing: Probing) -> list[list[Trace]]:
    """The target along the reference's tokens. A trace that went that way already holds those scores."""
    paths, needed = [], []
    for segment, trace, expected in probing.compared():
        path = through_eos(expected.sequences[0], segment.options) if expected else []
        paths.append(path if _is_feedable(path, probing) else [])
        needed.append(bool(trace.steps) and not trace.error and Tree(trace).along(paths[-1]) is None)
    if not any(needed):
        return []
    forced, _ = probing.trace(probing.batch, along=paths)
    return [[trace] if is_needed else [] for trace, is_needed in zip(forced, needed, strict=True)]


def _replayed(probing: Probing) -> list[list[Trace]]:
    """The reference along the target's tokens, where greedy search went another way."""
    found: list[list[Trace]] = []
    for segment, trace, expected in probing.compared():
        options = segment.options
        path = through_eos(trace.sequences[0], options) if trace.sequences else []
        strayed = expected and options.num_beams == 1 and best(expected, options) != best(trace, options)
        replayable = strayed and _is_feedable(path, probing)
        found.append([probing.reference.trace(probing.inputs, segment, path)] if replayable else [])
    return found


def _is_feedable(tokens: list[int], probing: Probing) -> bool:
    return bool(tokens) and all(0 <= token < probing.inputs.family.vocabulary for token in tokens)


# In the order of running. Each gives the decodes of every segment, or nothing where it does not apply.
PROBES: dict[Probe, Callable[[Probing], list[list[Trace]]]] = {
    "reference": _reference,
    "untraced": _untraced,
    "alone": _alone,
    "by-ids": _by_ids,
    "forced": _forced,
    "replayed": _replayed,
}
