"""Collects the evidence on one batch: its trace, its timings, and whatever further decodes the judge needs."""

from dataclasses import dataclass, replace
from typing import Any

from ..errors import CannotMeasure, Fault
from ..families import whisper as whisper_prefix
from ..judge import comparison
from ..judge.evidence import Evidence, through_eos
from ..judge.segment import as_tokens_only, broken_invariants, judge_segment
from ..schema import Trace
from ..suite.file import Timing as TimingSettings
from .latency import Timing
from .locating import locate
from .reference import Reference
from .sessions import Session
from .workloads import Prepared, Segment

MOST_LOCATED = 3  # a cell's items mostly go bad at the same op, and each search runs the graph many times over


@dataclass(frozen=True)
class Observation:
    evidence: list[Evidence]
    timings: list[Timing]
    lost_worker: bool


class Observer:
    """For one cell. `margin` is the precision's tolerance, or None for int8."""

    def __init__(self, workload: Prepared, reference: Reference, margin: float | None, timing: TimingSettings) -> None:
        self._workload, self._reference, self._margin, self._timing = workload, reference, margin, timing
        self.samples: int | None = None  # of each timed batch; the first one's traced decode settles it
        self._located = 0
        self._lost_worker = False
        self.notes: list[str] = []

    def observe(self, session: Session, batch: list[Segment], timed: bool) -> Observation:
        workload = self._workload
        traces, reply = self._trace(session, batch)
        if self.samples is None:
            self.samples = self._timing.samples_of(reply.get("seconds", 0.0))
        samples = self.samples if timed else 0
        evidence = [self._evidence(segment, trace) for segment, trace in zip(batch, traces, strict=True)]
        if not workload.rules.do_sample:
            evidence = [
                replace(each, reference=self._sound_reference(segment))
                for each, segment in zip(evidence, batch, strict=True)
            ]
        timings: list[Timing] = []
        if session.launch.environment.emulated:
            # Emulation is too slow to decode twice, and its times gate nothing.
            timings = [{"total_s": reply["seconds"]}] if reply and samples and not traces[0].error else []
        elif not self._lost_worker and (samples or traces[0].error):
            evidence, timings = self._with_untraced(session, batch, evidence, samples)
        if not self._lost_worker:
            evidence = self._with_twins(session, batch, evidence)
            evidence = self._with_forcing(session, batch, evidence)
        if reply.get("suspect"):
            evidence = self._with_origin(session, reply["suspect"], evidence)
        return Observation(evidence, timings, self._lost_worker)

    def _evidence(self, segment: Segment, trace: Trace) -> Evidence:
        checkpoint = self._workload.checkpoint
        return Evidence(
            trace=self._spelled(trace, segment),
            rules=segment.rules,
            prompt=segment.prompt,
            vocabulary=checkpoint.config["vocab_size"],
            whisper=checkpoint.family == "whisper",
            language_ids=frozenset(whisper_prefix.language_ids(checkpoint)),
            other_options=bool(set(self._workload.other_options) - {"use_cache"}),
            margin=self._margin,
        )

    def _spelled(self, trace: Trace, segment: Segment) -> Trace:
        prefix = {token for token in segment.prompt if token is not None and segment.features}
        return trace.model_copy(update={"pieces": self._workload.checkpoint.pieces(trace.tokens_named() | prefix)})

    def _trace(
        self, session: Session, batch: list[Segment], feed: str | None = None, along: Any = None
    ) -> tuple[list[Trace], dict[str, Any]]:
        try:
            reply = session.call("trace", self._workload.request(batch, feed), along=along)
        except Fault as fault:
            self._lost_worker = True
            return [Trace(error=str(fault), timed_out=fault.timed_out)] * len(batch), {}
        return [Trace(**item) for item in reply["items"]], reply

    def _sound_reference(self, segment: Segment) -> Trace | None:
        evidence = self._evidence(segment, self._reference.trace(self._workload, segment))
        if broken := broken_invariants(replace(evidence, margin=0.0)):
            self.notes.append(
                f"item {segment.item.id} is judged on invariants alone: the reference has a {broken[0].kind} of its own"
            )
            return None
        if evidence.trace.error:
            raise CannotMeasure(f"the reference could not decode item {segment.item.id}: {evidence.trace.error}")
        return evidence.trace

    def _with_untraced(
        self, session: Session, batch: list[Segment], evidence: list[Evidence], samples: int
    ) -> tuple[list[Evidence], list[Timing]]:
        request = self._workload.request(batch)
        try:
            timings = [session.call("time", request) for _ in range(max(samples, 1))]
        except Fault as fault:
            self._lost_worker = fault.timed_out
            return [replace(each, untraced=Trace(error=str(fault), timed_out=fault.timed_out)) for each in evidence], []
        result = []
        for at, (each, segment) in enumerate(zip(evidence, batch, strict=True)):
            repeats = [timing["items"][at] for timing in timings]
            # If the repeats disagree, the odd one is the one worth judging.
            plain = self._spelled(Trace(**min(repeats, key=repeats.count)), segment)
            if each.trace.error and not broken_invariants(each):
                self.notes.append(
                    f"item {segment.item.id} is judged on its tokens alone: tracing it failed ({each.trace.error})"
                )
                result.append(replace(each, trace=as_tokens_only(plain, each)))
            else:
                result.append(replace(each, untraced=plain))
        return result, timings[:samples]

    def _with_twins(self, session: Session, batch: list[Segment], evidence: list[Evidence]) -> list[Evidence]:
        if self._workload.rules.do_sample:
            return evidence
        if len(batch) > 1:
            alone = [self._spelled(self._trace(session, [segment])[0][0], segment) for segment in batch]
            evidence = [replace(each, alone=twin) for each, twin in zip(evidence, alone, strict=True)]
        if self._workload.spec.feed == "embeds":
            evidence = [
                replace(each, by_ids=twin)
                for each, twin in zip(evidence, self._trace(session, batch, "ids")[0], strict=True)
            ]
        return evidence

    def _with_forcing(self, session: Session, batch: list[Segment], evidence: list[Evidence]) -> list[Evidence]:
        if any(map(comparison.needs_forcing, evidence)):
            paths = [comparison.reference_path(each) if each.reference else [] for each in evidence]
            forced, _ = self._trace(session, batch, along=paths)
            evidence = [
                replace(each, forced=own) if comparison.needs_forcing(each) else each
                for each, own in zip(evidence, forced, strict=True)
            ]
        return [
            replace(
                each,
                replayed=self._reference.trace(
                    self._workload, segment, through_eos(each.trace.sequences[0], each.rules)
                ),
            )
            if comparison.needs_replay(each)
            else each
            for each, segment in zip(evidence, batch, strict=True)
        ]

    def _with_origin(self, session: Session, suspect: dict[str, Any], evidence: list[Evidence]) -> list[Evidence]:
        # An int8 item is judged later, on floors, so any difference makes it worth a look.
        failing = [
            any(finding.fails for finding in judge_segment(replace(each, margin=each.margin or 0.0)).findings)
            for each in evidence
        ]
        if not any(failing) or self._located == MOST_LOCATED:
            return evidence
        self._located += 1
        try:
            origin = locate(suspect, session.launch)
        except CannotMeasure as error:
            self.notes.append(f"the graph could not be searched for a bad op: {error}")
            return evidence
        return [
            replace(each, trace=each.trace.model_copy(update={"origin": origin})) if fails else each
            for each, fails in zip(evidence, failing, strict=True)
        ]
