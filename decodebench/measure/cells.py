"""Measures one workload on one target."""

import os
import platform
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..environments.requirements import Pins
from ..errors import CannotMeasure, Fault, Unsupported
from ..judge import accuracy
from ..judge.divergence import first_drift
from ..judge.evidence import Evidence, best
from ..judge.tally import ItemTally, Tally
from ..schema import CUT_SHORT, Cell, Finding, ItemResult, Latency, ModelInfo, Placement, Samples
from ..store import Store
from ..suite.file import Suite
from ..suite.items import Item
from ..support import cache, progress
from ..support.text import command
from ..targets.launches import Launch, Launcher
from .latency import Timing, latency_of, samples_of
from .observing import Observation, Observer
from .provenance import without_local_paths
from .reference import Reference
from .sessions import Session, Sessions
from .workloads import Prepared, Segment


@dataclass
class Bench:
    """What the cells of a run share."""

    suite: Suite
    pins: Pins
    store: Store
    reference: Reference
    sessions: Sessions = field(default_factory=Sessions)

    def close(self) -> None:
        self.sessions.close()
        self.reference.close()


def unmeasured(suite: Suite, workload: str, target: str, **fields: Any) -> Cell:
    spec = suite.target(target)
    settings = spec.model_dump(exclude_unset=True, by_alias=True)
    return Cell(
        workload=workload, target=target, backend=spec.backend, precision=spec.precision, settings=settings, **fields
    )


class Measurement:
    def __init__(self, bench: Bench, workload: Prepared, target: str) -> None:
        self._bench, self._workload, self._name = bench, workload, target
        self._target = spec = bench.suite.target(target)
        precision = "fp16" if spec.force_fp16 and spec.precision == "fp32" else spec.precision
        margin = getattr(bench.suite.tolerances, precision, None)
        self._observer = Observer(workload, bench.reference, margin, bench.suite.timing)
        self._launcher = Launcher(bench.suite, spec, workload, bench.pins, bench.close)
        self._tally = Tally(bench.suite.tolerances, quantised=precision == "int8")
        self._traces: dict[str, dict[str, list[str]]] = defaultdict(lambda: {"traces": [], "reference_traces": []})
        self._timed: list[tuple[list[Segment], list[Timing]]] = []
        self._tokens_timed = 0
        self._facts: dict[str, Any] = {}
        self._fresh = False

    def run(self) -> Cell:
        status, reason, latency = "pass", None, None
        try:
            self._decode_all()
            latency = self._latency()
        except Unsupported as error:
            status, reason = "skipped", str(error)
        except CannotMeasure as error:
            status, reason = "error", str(error)
        workload, checkpoint = self._workload, self._workload.checkpoint
        items = [
            self._item_result(item, self._tally.items[item.id])
            for item in workload.items
            if item.id in self._tally.items
        ]
        figures = self._tally.figures(items)
        findings = [self._with_command(finding) for finding in figures.pop("findings")]
        notes = self._observer.notes
        if failures := [finding.kind for finding in findings if finding.fails and finding.follows is None]:
            notes += [f"{CUT_SHORT}: {reason}"] if reason else []
            status, reason = "fail", ", ".join(dict.fromkeys(failures))
        cell = unmeasured(
            self._bench.suite,
            workload.name,
            self._name,
            status=status,
            reason=reason,
            model=ModelInfo(name=checkpoint.name, digest=checkpoint.digest, replaces=checkpoint.replaces),
            inputs_digest=workload.inputs_digest,
            workload_digest=workload.digest,
            own_artifact=self._target.artifact is not None,
            latency=latency,
            items=items,
            findings=findings,
            notes=list(dict.fromkeys(notes)),
            **figures,
            **self._facts,
        )
        return _without_local_paths(cell, self._bench.suite)

    def _session(self, batch: list[Segment]) -> Session:
        launch = self._launcher.launch(batch)
        return self._bench.sessions.get(launch, self._target.timeout, remember=launch.environment.emulated)

    def _decode_all(self) -> None:
        workload, timing, done = self._workload, self._bench.suite.timing, set[str]()
        with progress.bar(f"{workload.name} on {self._name}", len(workload.items)) as advance:
            for batch in workload.batches():
                session = self._session(batch)
                timed = len(done) - (batch[0].item.id in done) < timing.items
                asked = session.fresh_replies
                observation = self._observer.observe(session, batch, timed)
                self._fresh |= session.fresh_replies > asked
                self._note_facts(session)
                self._add(batch, observation, timed)
                for _ in {segment.item.id for segment in batch} - done:
                    advance()
                done |= {segment.item.id for segment in batch}
                if observation.lost_worker:
                    if left := len(workload.items) - len(done):
                        self._observer.notes.append(f"{left} more items were not decoded after the worker was lost")
                    return

    def _add(self, batch: list[Segment], observation: Observation, timed: bool) -> None:
        store = self._bench.store
        for segment, evidence in zip(batch, observation.evidence, strict=True):
            self._tally.add(segment.item.id, segment.window, evidence)
            self._traces[segment.item.id]["traces"].append(store.add_trace(evidence.trace))
            if evidence.reference:
                self._traces[segment.item.id]["reference_traces"].append(store.add_trace(evidence.reference))
            self._tokens_timed += timed * len(best(evidence.trace, evidence.rules))
            if note := _drift_note(segment, evidence):
                self._observer.notes.append(note)
            if evidence.trace.baked_limit not in (None, segment.rules.max_new_tokens):
                limits = f"{evidence.trace.baked_limit} new tokens, and the workload at {segment.rules.max_new_tokens}"
                self._observer.notes.append(f"the file stops at {limits}")
        if timed:
            self._timed.append((batch, observation.timings))

    def _note_facts(self, session: Session) -> None:
        launch, facts = session.launch, session.facts
        if not facts:
            return
        if self._target.backend == "tflite-arm" and facts["arch"] not in ("aarch64", "arm64", "armv7l", "armv8l"):
            raise CannotMeasure(
                f"the worker ran on {facts['arch']}, not on ARM; check the target's `launch` or `python`"
            )
        self._load_s = facts["load_s"]
        self._facts |= {
            "versions": launch.exporter_versions | facts["versions"],
            "exporter_versions": launch.exporter_versions,
            "artifacts": self._all_artifacts(launch),
            "placement": self._placement(launch, facts),
            "reference": None if self._workload.rules.do_sample else self._bench.reference.info,
        }

    def _all_artifacts(self, launch: Launch) -> dict[str, str]:
        """Whole-generate files for several languages share one name."""
        known: dict[str, str] = self._facts.get("artifacts", {})
        new = {name: digest for name, digest in launch.artifacts.items() if digest not in known.values()}
        return known | {f"{name} ({len(known) + 1})" if name in known else name: digest for name, digest in new.items()}

    def _placement(self, launch: Launch, facts: dict[str, Any]) -> Placement:
        parts = {"decoder": facts["arch"]}
        if self._workload.checkpoint.family == "whisper":
            parts = {"encoder": platform.machine() if launch.encoder else facts["arch"], **parts}
        environment = launch.environment
        return Placement(
            arch=facts["arch"],
            device=facts["device"],
            parts=parts,
            emulated=environment.emulated,
            core=launch.core,
            remote=environment.remote,
            reused=environment.emulated and not self._fresh,
        )

    def _latency(self) -> Latency | None:
        if not self._timed or not all(timings for _, timings in self._timed):
            return None
        timing, emulated = self._bench.suite.timing, self._facts["placement"].emulated
        processes = [samples_of([timings for _, timings in self._timed], self._load_s)]
        for _ in range(0 if emulated else timing.processes - 1):
            self._bench.sessions.close()
            try:
                processes.append(self._time_again([batch for batch, _ in self._timed]))
            except Fault as fault:
                raise CannotMeasure(f"a further process for timing failed where the first did not: {fault}") from fault
        return latency_of(
            processes,
            emulated=emulated,
            items=len({segment.item.id for batch, _ in self._timed for segment in batch}),
            tokens=self._tokens_timed,
            forward_calls=sum(timings[0].get("forward_calls", 0) for _, timings in self._timed),
        )

    def _time_again(self, batches: list[list[Segment]]) -> Samples:
        """Samples from the current worker, after one decode of each batch to warm it."""
        repeats, samples = [], self._observer.samples or 0
        for batch in batches:
            session, request = self._session(batch), self._workload.request(batch)
            repeats.append([session.call("time", request) for _ in range(1 + samples)][1:])
        return samples_of(repeats, session.facts["load_s"])

    def _item_result(self, item: Item, tally: ItemTally) -> ItemResult:
        checkpoint, generate = self._workload.checkpoint, self._workload.spec.generate
        text = checkpoint.text(tally.tokens)
        expected = None if tally.reference_tokens is None else checkpoint.text(tally.reference_tokens)
        transcript = item.transcript if generate.get("task") != "translate" else None
        return ItemResult(
            id=item.id,
            tokens=tally.tokens,
            text=text,
            prompt=checkpoint.text(item.prompt) if isinstance(item.prompt, list) else item.prompt,
            audio=os.path.relpath(item.audio, self._bench.suite.file.parent) if item.audio else None,
            audio_sha256=cache.file_digest(item.audio) if item.audio else None,
            language=item.language or generate.get("language"),
            transcript=item.transcript,
            reference_tokens=tally.reference_tokens,
            reference_text=expected,
            token_errors=None if expected is None else tally.errors,
            token_accuracy=tally.token_accuracy,
            agreement=tally.agreement,
            logit_error=tally.logit_error,
            text_errors=None if transcript is None else accuracy.text_errors(transcript, text),
            reference_text_errors=None
            if transcript is None or expected is None
            else accuracy.text_errors(transcript, expected),
            **self._traces[item.id],
        )

    def _with_command(self, finding: Finding) -> Finding:
        options = [("--workload", self._workload.name), ("--target", self._name)]
        options += [("--item", finding.item)] if finding.item is not None else []
        options += [("--with", pin) for pin in self._bench.pins.values()]
        return finding.model_copy(update={"reproduce": command("run", self._bench.suite.name, options=options)})


def _drift_note(segment: Segment, evidence: Evidence) -> str | None:
    """Equal tokens pass, but scores this far apart will not give equal tokens on other inputs."""
    if evidence.reference is None or evidence.margin is None:
        return None
    if best(evidence.reference, evidence.rules) != best(evidence.trace, evidence.rules):
        return None
    drift = first_drift(evidence.reference, evidence.trace, evidence.margin)
    if drift is None:
        return None
    return f"item {segment.item.id} has the right tokens, but its scores are off by {drift[1]:.3g} at step {drift[0]}"


def _without_local_paths(cell: Cell, suite: Suite) -> Cell:
    clean = partial(without_local_paths, project=suite.file.parent)
    findings = [finding.model_copy(update={"message": clean(finding.message)}) for finding in cell.findings]
    return cell.model_copy(
        update={
            "findings": findings,
            "reason": cell.reason and clean(cell.reason),
            "notes": list(map(clean, cell.notes)),
        }
    )
