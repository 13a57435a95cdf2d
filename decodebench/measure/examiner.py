"""Follows up a target's first call on a batch: runs the reference, and further probes where needed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import CannotMeasure
from ..families.inputs import Inputs, Segment
from ..schema import Conditions, Trace
from . import probes
from .bench import Bench
from .by_text import TextExaminer
from .comparing import Comparing
from .drawing import decode_greedily, redraw
from .keeping import Keeper
from .locating import locate, went_astray
from .overruling import overrule
from .own_loops import OwnLoop
from .probing import Decoded, Probing
from .replaying import replay
from .twin import Yardstick
from .walks import outline, place_of, reference_clip

MOST_LOCATED = 3  # a cell's items mostly go bad at the same op, and each search runs the graph many times over


class Examiner:
    """Examines one cell's batches, and stores all its decodes through `keeper`."""

    def __init__(self, bench: Bench, keeper: Keeper, yardstick: Yardstick) -> None:
        self._bench, self._reference, self._keeper = bench, bench.reference, keeper
        self._comparing = Comparing(bench.reference, yardstick, bench.thorough)
        self._located = 0
        self._reference_windows: dict[str, Trace] = {}
        self.notes: list[str] = []
        self.doubtful = False  # some segment fails, or a rival may fit

    @property
    def conditions(self) -> Conditions:
        return self._comparing.conditions

    def examine(self, probings: Sequence[Probing]) -> None:
        """Examines batches together, so that their replays share forward passes. Whole clips go a batch at a time."""
        if probings[0].of_whole_clips:
            for whole in probings:
                self._examine_clips(whole)
            return
        try:
            self._probe(probings)
        finally:  # what was decoded before the reference failed may contain a fault
            for probing in probings:
                self._keep(probing)

    def examine_new_calls(self, probings: Sequence[Probing]) -> None:
        """Replays and stores the plain calls that these batches have had since they were examined."""
        if probings[0].of_whole_clips:
            for whole in probings:
                self._take_apart(whole)
            return
        replay(self._reference, probings)
        for probing in probings:
            self._keeper.keep(probing)

    def add_reference_walk(self, inputs: Inputs, clip: Segment) -> None:
        """Stores the reference's own decode of a whole clip whose windows were examined."""
        with self._reference.as_checkpoint():
            whole = reference_clip(self._reference, inputs, clip, self._reference_windows)
        self._keeper.keep_whole(clip, {"clip-reference": [whole]})

    def _probe(self, probings: Sequence[Probing]) -> None:
        self._comparing.hold(probings)
        for probing in _until_the_worker_is_lost(probings):
            if probing.diagnosed or self._in_doubt(probing):
                _diagnose(probing)
            if probing.watched and not probing.lost_worker:
                probes.forced(probing)
        self._add_by_the_reference(probings)
        if not any(each.lost_worker for each in probings):
            self._draw([each for each in probings if "redrawn" not in each.decodes[0]])
        for probing in probings:
            self._add_origin(probing)

    def _examine_clips(self, whole: Probing) -> None:
        if whole.diagnosed or self._take_apart(whole):
            _diagnose(whole)
            self._take_apart(whole)

    def _take_apart(self, whole: Probing) -> bool:
        """Splits these clips into the target's windows, and examines each. Returns whether any is in doubt."""
        doubt = False
        for clip, decodes in whole.segments():
            loop = OwnLoop(whole.inputs, clip, decodes)
            self._keeper.forget_windows(clip)
            count = 0
            for segment, own in loop.windows():
                count += 1
                window = replace(whole, batch=[segment], decodes=[own])
                self._comparing.hold([window])
                doubt = doubt or (not whole.diagnosed and self._in_doubt(window))
                self._add_by_the_reference([window])
                self._add_origin(window)
                self._keep(window)
            if why := loop.unfollowed:
                text = Decoded(whole.inputs, [replace(clip, window=count, by_text=why)], [dict(decodes)])
                TextExaminer(self._bench, self._keeper, self._comparing.yardstick).examine([text])
            self._keeper.keep_whole(clip, loop.wholes())
        return doubt

    def _in_doubt(self, probing: Probing) -> bool:
        places = (self._keeper.place(segment) for segment in probing.batch)
        return any(map(self._bench.judge.in_doubt, places, [self.conditions] * len(probing.batch), probing.decodes))

    def _add_by_the_reference(self, probings: Sequence[Probing]) -> None:
        replay(self._reference, probings)
        for probing in probings:
            probing.fails = probing.diagnosed and self._in_doubt(probing)
        failing = [each for each in probings if each.fails]
        for earlier in self._comparing.contest(probings, failing):
            if earlier not in probings:
                self._keeper.keep(earlier)
        self.doubtful |= bool(failing) or self._comparing.has_strays

    def _draw(self, probings: Sequence[Probing]) -> None:
        redraw(self._reference, probings)
        if probings and self.conditions.tolerance.reduced and not any(each.lost_worker for each in probings):
            decode_greedily(self._reference, probings)

    def _keep(self, probing: Probing) -> None:
        self._keeper.keep(probing)
        for segment, decodes in probing.segments() if probing.inputs.case.long_form else ():
            for expected in decodes.get("checkpoint") or decodes.get("reference", []):
                if expected.sequences:
                    self._reference_windows[place_of(segment)] = outline(expected)

    def _add_origin(self, probing: Probing) -> None:
        """If the worker flagged a graph call as suspect, finds its first bad op and adds that to the traces."""
        suspect = probing.reply.get("suspect")
        if not suspect or self._located == MOST_LOCATED:
            return
        astray = [went_astray(trace, expected, segment.options) for segment, trace, expected in probing.compared()]
        if not any(astray):
            return
        self._located += 1
        try:
            origin = locate(suspect, probing.session.launch, self._bench.replies, self._bench.plan.python)
        except CannotMeasure as error:
            self.notes.append(f"the graph could not be searched for a bad op: {error}")
            return
        for decodes, is_astray in zip(probing.decodes, astray, strict=True):
            if is_astray and "traced" in decodes:
                decodes["traced"] = [decodes["traced"][0].model_copy(update={"origin": origin})]


def _diagnose(probing: Probing) -> None:
    """Decodes a batch with every probe that applies and has not run yet."""
    probing.diagnosed = True
    if not probing.watched:
        probing.watch()
    if not (probing.lost_worker or "untraced" in probing.decodes[0]):
        probes.untraced(probing)
    overrule(probing)
    for probe in (probes.alone,) if probing.of_whole_clips else probes.TWINS:
        if not probing.lost_worker:
            probe(probing)


def _until_the_worker_is_lost(probings: Sequence[Probing]) -> Iterator[Probing]:
    """Yields batches until the worker dies or hangs, so that it is not restarted for each of the rest."""
    for probing in probings:
        lost_before = probing.lost_worker
        yield probing
        if probing.lost_worker and not lost_before:
            return
