"""Takes one case through one target, a batch at a time, and hands each decode to an examiner."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from ..errors import CannotMeasure, Unsupported
from ..families.as_given import Served
from ..families.inputs import Inputs, Segment
from ..support import progress
from ..targets.launcher import Launcher
from . import long_clips, probes
from .bench import Bench
from .facts import Facts
from .front_ends import as_the_runtime_heard, with_front_end
from .keeping import Keeper
from .lengths import as_the_target_counts
from .overruling import overrule
from .probing import Probing
from .processing import with_own_inputs, with_own_text
from .replaying import fill_a_replay
from .sample import Sample
from .serving import ReplyReader
from .sessions import Session
from .siblings import second_turns, siblings_of
from .timed import Timed
from .twin import Yardstick
from .walks import Walk, rounds

MOST_KEPT = 16  # batches
MOST_WINDOWS_AGAIN = 4


class Examining(Protocol):
    """What is done with a cell's decodes once they are made. See `Examiner` for each method."""

    notes: list[str]
    doubtful: bool

    def examine(self, probings: Sequence[Probing], /) -> None: ...

    def examine_new_calls(self, probings: Sequence[Probing], /) -> None: ...

    def add_reference_walk(self, inputs: Inputs, clip: Segment, /) -> None: ...


class Decoding:
    """Decodes one cell. `facts`, `timed`, `notes` and `in_force` fill as it goes, so they survive an early stop.

    `draws` is the number of further tokens to draw for each segment, if the case samples.
    """

    def __init__(
        self, bench: Bench, launcher: Launcher, keeper: Keeper, examiner: Examining, yardstick: Yardstick, draws: float
    ) -> None:
        self._bench, self._launcher, self._target = bench, launcher, launcher.backend.target
        self._inputs, self._keeper, self._examiner, self._yardstick = launcher.inputs, keeper, examiner, yardstick
        tolerance = yardstick.conditions.tolerance
        self._sample, self._draw_budget = Sample(self._inputs, bool(tolerance.int8_cell or tolerance.int8_item)), draws
        self._first: list[Probing] = []  # a few, to decode again or to make siblings of
        self._waiting: list[Probing] = []  # decoded, and not examined yet
        self._warm: Session | None = None
        self._lost_worker = False
        self._unwatchable: list[str] = []
        self._reader = ReplyReader(bench.reference, self._inputs) if isinstance(self._inputs, Served) else None
        self.facts, self.timed = Facts(launcher, bench.reference), Timed(self._inputs, bench.plan.timing)
        self.notes, self.in_force = list(self._inputs.case.notes), dict(self._inputs.case.in_force)

    def session(self, batch: list[Segment]) -> Session:
        """The target's worker for this batch, which is started if need be."""
        launch, timeout = self._launcher.launch(batch), self._launcher.backend.keys.timeout
        if self._waiting and launch != self._waiting[0].session.launch:
            self._examine()  # while their worker is still there
        return self._bench.sessions.get(launch, timeout, self._bench.replies if launch.environment.emulated else None)

    def decode_all(self, own_features: Path) -> None:
        """`own_features` is an empty folder, for the features that the target's front end makes."""
        self._own_features = own_features
        case, done = self._inputs.case, set[str]()
        with progress.bar(f"{case.name} on {self._target.name}", len(case.items)) as advance:
            try:
                for inputs, batch in self._batches():
                    if self._lost_worker:
                        break
                    session = self.session(batch)
                    fed = with_own_inputs(session, inputs, batch, own_features)
                    self._decode(inputs, with_front_end(session, inputs, fed, own_features), advance)
                    done.update(segment.item.id for segment in batch)
            except (Unsupported, CannotMeasure):
                self._examine()  # what was decoded so far may contain a fault
                raise
            self._examine()
            for probing in [] if self._lost_worker else self._sample.by_output():
                probing.session, probing.diagnosed = self.session(probing.batch), True
                self._examiner.examine([probing])
        if left := len(case.items) - len(done):
            self.notes.append(f"{left} more items were not decoded after the worker was lost")

    def look_for_leaks(self) -> None:
        """Looks for leaked state: decodes the first batch again after the others, and after similar prompts."""
        first = next(iter(self._first), None)
        if first is None or not self._can_go_on(first) or first.fails or (first.sampled and not self._reader):
            return
        if self._inputs.case.long_form and not first.of_whole_clips:
            return  # the loop is ours, so each window has already run after another
        if len(self._first) > 1 and sum(map(self._inputs.windows_in, first.batch)) <= MOST_WINDOWS_AGAIN:
            self._decode_again(first)
        if self._reader:
            self._decode_others([first], second_turns)
        if self._decode_others([first], partial(siblings_of, number=1)):
            self._decode_again(first)

    def decode_more(self, number: int) -> None:
        """Decodes the `number`-th siblings of the first batches, when the workload gives too little evidence."""
        self._decode_others(self._first[1:] if number == 1 else self._first, partial(siblings_of, number=number))

    def _can_go_on(self, probing: Probing) -> bool:
        return not (self._lost_worker or probing.emulated or any(each.error for each in probing.outputs))

    def _decode_again(self, probing: Probing) -> None:
        if not self._lost_worker:
            probing.session = self.session(probing.batch)
            probing.call_plainly("untraced")
            self._lost_worker |= probing.lost_worker
            self._examiner.examine_new_calls([probing])

    def _decode_others(self, probings: list[Probing], make: Callable[[Probing], list[Segment] | None]) -> bool:
        """Decodes the prompts that `make` derives from these batches. Returns whether there were any."""
        if self._inputs.family.has_encoder or not self._launcher.backend.takes_options:
            return False
        made = []
        for batch in filter(None, map(make, filter(self._can_go_on, probings))):
            made.append(self._new_probing(self._inputs, batch))
            made[-1].call_plainly("untraced")
            self._lost_worker |= made[-1].lost_worker
        if made:
            self._examiner.examine(made)
        return bool(made)

    def _batches(self) -> Iterator[tuple[Inputs, list[Segment]]]:
        """Each batch with its inputs. Clips that go through the long-form loop only for their length come last."""
        self._launcher.raise_any_obstacle()
        looped = long_clips.looped(self._inputs)
        if looped and self.session(next(self._inputs.batches())).takes_long_clips():
            self._keeper.expect_looped(looped)
            self.in_force |= long_clips.IN_FORCE
            self.notes = [*(note for note in self.notes if note in looped.case.notes), long_clips.LOOPED]
        else:
            looped = None
            self.notes += [long_clips.CUT] if self._inputs.long_clips else []
        for part in long_clips.parts_of(self._inputs, looped):
            yield from ((part, batch) for batch in part.batches())
            self._examine()

    def _decode(self, inputs: Inputs, batch: list[Segment], advance: Callable[[float], None]) -> None:
        session, timed = self.session(batch), batch in self.timed
        if timed:
            self.timed.audio_s += sum(segment.stretch.seconds for segment in batch if segment.stretch)
        if not inputs.case.long_form:
            probing = self._call(inputs, as_the_target_counts(session, inputs, batch), timed)
            advance(sum(segment.window == 0 for segment in batch))
            failed = any(output.error for output in probing.outputs)
            if failed or probing.lost_worker or fill_a_replay(each for own in self._waiting for each in own.batch):
                self._examine()
            return
        if session.has_own_loop():
            probing = self._call(inputs, batch, timed)
            if inputs.case.call is not None:
                batch = probing.batch = as_the_runtime_heard(probing, self._own_features)
            self._examine()
            advance(len(batch))
        else:
            self._walk(inputs, batch, timed, advance)
        for clip in [] if inputs.case.options.do_sample else batch:
            self._examiner.add_reference_walk(inputs, clip)

    def _walk(self, inputs: Inputs, clips: list[Segment], timed: bool, advance: Callable[[float], None]) -> None:
        walks = [Walk(inputs, clip) for clip in clips]
        for group in rounds(walks):  # a failed decode ends its clip
            probing = self._call(inputs, [walk.segment for walk in group], timed)
            self._examine()
            for walk, output in zip(group, probing.outputs, strict=True):
                before = walk.share_done
                walk.take(output)
                advance(walk.share_done - before)
        for walk in walks:
            self._keeper.keep_whole(walk.clip, {"clip": [walk.whole()]})

    def _call(self, inputs: Inputs, batch: list[Segment], timed: bool) -> Probing:
        """Decodes a batch for the first time. It then waits to be examined."""
        probing = self._new_probing(inputs, batch)
        session, probing.timed = probing.session, timed
        probing.draw_budget, asked = self._draw_budget * len(batch), session.fresh_replies
        # A watched decode also warms a new worker for the timed ones.
        probing.diagnosed, self._warm = batch in self._sample or session is not self._warm, session
        # Where the loop is ours, the runtime gets the same calls whether it is watched or not.
        if probing.diagnosed or probing.emulated or (timed and session.went_cold) or not session.has_own_loop():
            probing.watch()
        if self._reader and timed and not (probing.lost_worker or "untraced" in probing.decodes[0]):
            probing.call_plainly("untraced")  # a timed request is not the one that users make
        probing.samples = self.timed.samples(probing) if timed else 0
        if not probing.lost_worker and (probing.diagnosed or probing.emulated or timed or not probing.watched):
            probes.untraced(probing)
        overrule(probing)
        probing.batch = with_own_text(probing)
        self.facts.fresh |= session.fresh_replies > asked
        self._waiting.append(probing)
        return probing

    def _new_probing(self, inputs: Inputs, batch: list[Segment]) -> Probing:
        session = self.session(batch)
        if self._reader and session.loads():  # the twin is needed to recover tokens from text
            self._begin_twin(session)
        probing = Probing(inputs, batch, [{} for _ in batch], session, self._bench.turns, unwatchable=self._unwatchable)
        probing.read = self._reader.read if self._reader else None
        return probing

    def _begin_twin(self, session: Session) -> None:
        self.facts.note_arithmetic(session)
        launch, arithmetic = session.launch, self.facts.fields.get("arithmetic", {})
        self._yardstick.begin(self._inputs, launch.places_of_weights(self._inputs), launch.own_artifact, arithmetic)

    def _examine(self) -> None:
        probings, self._waiting = self._waiting, []
        if not probings:
            return
        self._begin_twin(probings[-1].session)
        self._first += probings[: MOST_KEPT - len(self._first)]
        self._examiner.examine(probings)
        for probing in probings:
            self._lost_worker |= probing.lost_worker
            self.facts.nodes = probing.reply.get("nodes") or self.facts.nodes
            self._sample.note(probing)
            if probing.timed:
                self.timed.add(probing)
        self.facts.note(probings[-1].session)
