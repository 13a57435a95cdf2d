"""Measures one case on one target, and stores each decode as it is made."""

import os
import platform
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure, Unsupported
from ..families.inputs import Inputs, Segment
from ..plan import Item, Plan, Target
from ..schema import (
    CellEvidence,
    CellFacts,
    Conditions,
    ItemFacts,
    Latency,
    Placement,
    Probe,
    Samples,
    Stop,
)
from ..schema.paths import best
from ..store import Store
from ..support import cache, progress
from ..support.turns import Turns
from ..targets.base import Launch
from ..targets.launcher import Launcher
from .front_ends import with_front_end
from .instructions import instructions_of, uncounted_notes
from .keeping import Keeper
from .latency import latency_of, samples_of
from .lengths import as_the_target_counts
from .locating import locate, went_astray
from .own_loops import OwnLoop
from .probes import ON_THE_REFERENCE, run_probes
from .probing import Probing
from .provenance import this_machine
from .reference import Reference
from .replaying import draw_budget, replay
from .replies import Replies
from .sessions import Session, Sessions
from .sizes import model_bytes
from .walks import Walk, outline, reference_windows, rounds

MOST_LOCATED = 3  # a cell's items mostly go bad at the same op, and each search runs the graph many times over


@dataclass
class Bench:
    """What the cells that one thread measures share."""

    plan: Plan
    probes: Collection[Probe]
    store: Store
    reference: Reference
    replies: Replies
    turns: Turns
    sessions: Sessions = field(default_factory=Sessions)

    def close(self) -> None:
        self.sessions.close()
        self.reference.close()


def identity_of(workload: str, target: Target) -> dict[str, Any]:
    """The fields that a cell has even if nothing was measured."""
    names = {"workload": workload, "target": target.name, "backend": target.backend}
    return names | {"precision": target.keys["precision"], "settings": target.written}


class Measurement:
    """`launches` is as a Launcher takes it."""

    def __init__(self, bench: Bench, inputs: Inputs, target: Target, launches: dict[str, Launch] | None = None) -> None:
        self._launcher = Launcher(target, inputs, bench.close, launches)
        self._bench, self._inputs, self._target = bench, self._launcher.inputs, target
        self._keeper = Keeper(bench.store, self._inputs, bench.plan.suite_file.parent)
        self._notes = list(self._inputs.case.notes)
        self._facts: dict[str, Any] = {}
        self._samples: int | None = None  # of each timed batch; the first one's traced decode settles it
        self._timed: list[Probing] = []
        self._tokens_timed, self._audio_timed_s = 0, 0.0
        self._draw_budget = draw_budget(inputs, bench.plan.sampled_tokens)  # of each segment
        self._located = 0
        self._fresh = False
        self._nodes: dict[str, dict[str, int]] = {}

    def run(self) -> CellEvidence:
        plan, case, stop = self._bench.plan, self._inputs.case, None
        self._bench.reference.begin_cell()
        try:
            with tempfile.TemporaryDirectory(dir=self._inputs.scratch) as own_features:
                self._decode_all(Path(own_features))
                self._facts["latency"] = self._latency()
            self._facts["model_bytes"] = model_bytes(self._launcher.launches)
            self._facts["instructions"] = instructions_of(self._timed, self._items_timed, self._tokens_timed)
            self._notes += uncounted_notes(self._timed)
        except Unsupported as error:
            stop = Stop(status="skipped", reason=self._keeper.shareable(str(error)))
        except CannotMeasure as error:
            stop = Stop(status="error", reason=self._keeper.shareable(str(error)))
        decoded = set(self._keeper.items)
        self._facts |= {"options": case.written, "machine": this_machine()}
        self._facts |= {"model": case.model, "inputs_digest": case.inputs_digest, "workload_digest": case.digest}
        return CellEvidence(
            facts=CellFacts(**identity_of(case.name, self._target), **self._facts),
            conditions=self._conditions(),
            suite=plan.suite.name,
            pins=list(plan.pins.values()),
            items=[self._item_facts(item) for item in case.items if item.id in decoded],
            segments=self._keeper.segments,
            notes=[*map(self._keeper.shareable, self._notes), *self._bench.reference.notes],
            stop=stop,
        )

    def _session(self, batch: list[Segment]) -> Session:
        launch, timeout = self._launcher.launch(batch), self._launcher.backend.keys.timeout
        return self._bench.sessions.get(launch, timeout, self._bench.replies if launch.environment.emulated else None)

    def _decode_all(self, own_features: Path) -> None:
        inputs, case, done = self._inputs, self._inputs.case, set[str]()
        with progress.bar(f"{case.name} on {self._target.name}", len(case.items)) as advance:
            for batch in inputs.batches():
                earlier_items = len(done) - (batch[0].item.id in done)
                timed, session = earlier_items < self._bench.plan.timing.items, self._session(batch)
                batch = with_front_end(session, inputs, batch, own_features)
                new_items = {segment.item.id for segment in batch} - done
                if case.long_form:
                    went_on = self._decode_clips(batch, timed, advance)
                else:
                    went_on = not self._probe(as_the_target_counts(session, inputs, batch), timed).lost_worker
                    advance(len(new_items))
                done |= new_items
                if timed:
                    self._audio_timed_s += sum(segment.stretch.seconds for segment in batch if segment.stretch)
                if not went_on:
                    if left := len(case.items) - len(done):
                        self._notes.append(f"{left} more items were not decoded after the worker was lost")
                    return

    def _decode_clips(self, clips: list[Segment], timed: bool, advance: Callable[[float], None]) -> bool:
        """With timestamps. False if the worker was lost."""
        if self._session(clips).has_own_loop():
            went_on = not self._probe(clips, timed).lost_worker
            advance(len(clips))
        else:
            went_on = self._walk(clips, timed, advance)
        for clip in [] if self._inputs.case.options.do_sample else clips:
            walk = Walk(self._inputs, clip)
            for _ in reference_windows(self._bench.reference, self._inputs, walk):
                self._bench.turns.give_way()
            self._keeper.keep_whole(clip, {"clip-reference": [walk.whole()]})
        return went_on

    def _walk(self, clips: list[Segment], timed: bool, advance: Callable[[float], None]) -> bool:
        walks, went_on = [Walk(self._inputs, clip) for clip in clips], True
        for group in rounds(walks):  # a failed decode ends its clip
            probing = self._probe([walk.segment for walk in group], timed)
            went_on &= not probing.lost_worker
            for walk, decodes in zip(group, probing.decodes, strict=True):
                before = walk.share_done
                walk.take(decodes["traced"][0])
                advance(walk.share_done - before)
        for walk in walks:
            self._keeper.keep_whole(walk.clip, {"clip": [walk.whole()]})
        return went_on

    def _probe(self, batch: list[Segment], timed: bool) -> Probing:
        bench, session = self._bench, self._session(batch)
        asked = session.fresh_replies
        probing = Probing(session, bench.reference, bench.turns, self._inputs, batch, self._target.tolerance.reduced)
        if self._samples is None:
            calls = 1 if probing.of_whole_clips else self._inputs.windows_in(batch[0])
            self._samples = bench.plan.timing.samples_of(calls * probing.reply.get("seconds", 0.0))
        probing.timed, probing.samples = timed, self._samples if timed else 0
        probing.draw_budget = self._draw_budget * len(batch)
        if probing.of_whole_clips:
            run_probes(probing, {"untraced", "alone"}.intersection(bench.probes))
            self._take_apart(probing)
        else:
            run_probes(probing, bench.probes)
            self._add_origin(probing)
            self._keeper.keep(probing)
        self._fresh |= session.fresh_replies > asked
        self._nodes = probing.reply.get("nodes") or self._nodes
        self._note_facts(session)
        if timed:
            self._note_timed(probing)
        return probing

    def _take_apart(self, whole: Probing) -> None:
        """The target has made all its decodes of these clips, and the reference follows it through each window."""
        for clip, decodes in zip(whole.batch, whole.decodes, strict=True):
            loop = OwnLoop(self._inputs, clip, decodes)
            for segment, own in loop.windows():
                window = replace(whole, batch=[segment], decodes=[own])
                run_probes(window, [probe for probe in self._bench.probes if probe in ON_THE_REFERENCE])
                self._add_origin(window)
                self._keeper.keep(window)
            self._keeper.keep_whole(clip, loop.wholes())

    def _note_timed(self, probing: Probing) -> None:
        self._timed.append(probing)
        for segment, decodes in zip(probing.batch, probing.decodes, strict=True):
            calls = decodes["traced"] + decodes.get("untraced", [])
            counts = (sum(len(best(each, segment.options)) for each in call.windows or [call]) for call in calls)
            self._tokens_timed += next(filter(None, counts), 0)
        if self._bench.plan.timing.processes == 1:  # nothing is stored again, and an hour's scores fill memory
            probing.decodes = [{"traced": [outline(decodes["traced"][0])]} for decodes in probing.decodes]
            probing.reply = {}

    def _add_origin(self, probing: Probing) -> None:
        """Has a suspect graph call searched for its first bad op."""
        suspect = probing.reply.get("suspect")
        if not suspect or self._located == MOST_LOCATED:
            return
        astray = [went_astray(trace, expected, segment.options) for segment, trace, expected in probing.compared()]
        if not any(astray):
            return
        self._located += 1
        try:
            origin = locate(suspect, probing.session.launch, self._bench.replies)
        except CannotMeasure as error:
            self._notes.append(f"the graph could not be searched for a bad op: {error}")
            return
        for decodes, is_astray in zip(probing.decodes, astray, strict=True):
            if is_astray:
                decodes["traced"] = [decodes["traced"][0].model_copy(update={"origin": origin})]

    def _note_facts(self, session: Session) -> None:
        launch, facts = session.launch, session.facts
        if not facts:
            return
        self._launcher.backend.require_architecture(facts["arch"])
        self._load_s = facts["load_s"]
        self._facts |= {
            "versions": launch.exporter_versions | facts["versions"],
            "exporter_versions": launch.exporter_versions,
            "artifacts": self._all_artifacts(launch),
            "own_artifact": launch.own_artifact,
            "placement": self._placement(launch, facts),
            "reference": self._bench.reference.info,
        }

    def _all_artifacts(self, launch: Launch) -> dict[str, str]:
        """Whole-generate files for several languages share one name."""
        known: dict[str, str] = self._facts.get("artifacts", {})
        new = {name: digest for name, digest in launch.artifacts.items() if digest not in known.values()}
        return known | {f"{name} ({len(known) + 1})" if name in known else name: digest for name, digest in new.items()}

    def _placement(self, launch: Launch, facts: dict[str, Any]) -> Placement:
        parts = {"decoder": facts["arch"]}
        if self._inputs.family.has_encoder:
            parts = {"encoder": platform.machine() if launch.encoder else facts["arch"], **parts}
        environment = launch.environment
        return Placement(
            arch=facts["arch"],
            device="cuda and cpu" if facts["device"] != "cpu" and "cpu" in self._nodes else facts["device"],
            nodes=self._nodes,
            parts=parts,
            emulated=environment.emulated,
            core=launch.core,
            remote=environment.remote,
            reused=environment.emulated and not self._fresh,
        )

    @property
    def _items_timed(self) -> int:
        return len({segment.item.id for probing in self._timed for segment in probing.batch})

    def _latency(self) -> Latency | None:
        timed = self._timed
        if not timed or not all(probing.timings for probing in timed):
            return None
        if strays := self._facts["placement"].strays:
            self._notes.append(f"no time is given, since it would not be the GPU's: {strays}")
            return None
        emulated = self._facts["placement"].emulated
        processes = [samples_of([probing.timings for probing in timed], self._load_s)]
        for _ in range(0 if emulated else self._bench.plan.timing.processes - 1):
            if not (samples := self._time_in_a_new_process()):
                return None
            processes.append(samples)
        return latency_of(
            processes,
            audio_s=self._audio_timed_s or None,
            emulated=emulated,
            items=self._items_timed,
            tokens=self._tokens_timed,
            forward_calls=sum(probing.timings[0].get("forward_calls", 0) for probing in timed),
        )

    def _time_in_a_new_process(self) -> Samples | None:
        """After one decode of each batch to warm it. All its outputs are evidence too. None if a call failed."""
        self._bench.sessions.close()
        repeats = []
        for probing in self._timed:
            probing.session = self._session(probing.batch)
            repeats.append(probing.take_samples() if probing.call_plainly("untraced") else [])
            if probing.of_whole_clips:
                self._take_apart(probing)
            else:
                replay(probing)
                self._keeper.keep(probing)
            if len(repeats[-1]) < probing.samples:
                return None
        return samples_of(repeats, probing.session.facts["load_s"])

    def _conditions(self) -> Conditions:
        case, family = self._inputs.case, self._inputs.family
        return Conditions(
            options=case.options,
            vocabulary=family.vocabulary,
            tolerance=self._target.tolerance,
            other_options=case.unjudged_options,
            uncompared=case.uncompared,
            idle_options=case.idle_options,
            lengths=case.lengths,
            has_prefix=family.has_prefix,
            language_ids=family.language_ids,
            plain_call_omits_eos=family.plain_call_omits_eos,
            transcribes=family.transcribes(case.generate),
            long_form=case.long_form,
            token_times=bool(case.generate.get("return_token_timestamps")),
        )

    def _item_facts(self, item: Item) -> ItemFacts:
        return ItemFacts(
            id=item.id,
            prompt=self._inputs.family.text(item.prompt) if isinstance(item.prompt, list) else item.prompt,
            messages=item.messages,
            audio=os.path.relpath(item.audio, self._bench.plan.suite_file.parent) if item.audio else None,
            audio_sha256=cache.file_digest(item.audio) if item.audio else None,
            part_s=item.part_s,
            language=item.language or self._inputs.case.generate.get("language"),
            transcript=item.transcript,
        )
