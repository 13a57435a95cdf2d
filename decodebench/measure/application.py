"""Measures the team's own application. It is called and timed like any target, and its outputs are judged afterwards.

A language model's output is replayed, as `verify` replays a record. So are a clip's tokens, if the workload rules out
sampling. Any other transcript is judged on its text: the program's front end, cuts and fallback cannot be seen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..errors import CannotMeasure, Unsupported, UsageError
from ..families.base import Family
from ..families.inputs import Inputs, Segment
from ..plan import Case, Item
from ..schema import CellEvidence, Stop, Trace
from ..support import progress
from .by_text import TextExaminer, with_tokens
from .decoding import Examining
from .describing import conditions_of, item_facts
from .drawing import CALL_TOKENS
from .keeping import Keeper
from .measurement import Measurement
from .probing import Decoded, Probing
from .recorded.examiner import LIMITS, RecordExaminer
from .recorded.readings import has_long_clips, readings, with_timestamps
from .recorded.record import Record
from .recorded.texts import Lexicon
from .twin import Yardstick

WHY_BY_TEXT = "an application's front end, search and fallback cannot be seen"


class AppMeasurement(Measurement):
    def _new_examiner(self) -> Examining:
        self._calls = _Calls()
        return self._calls

    def run(self) -> CellEvidence:
        measured, bench, folder = super().run(), self._bench, self._bench.plan.suite_file.parent
        if not self._calls.by_item:
            return measured
        inputs, stop, notes = self._as_it_was_decoded(), measured.stop, list[str]()
        yardstick = self._yardstick
        yardstick.start_from(conditions_of(inputs).model_copy(update={"recorded": True}))
        keeper, facts = Keeper(bench.store, inputs, bench.reference, folder), dict[str, Any]()
        try:
            if inputs.case.by_text:
                self._judge_texts(inputs, keeper, yardstick)
            else:
                notes = self._replay(inputs, keeper, yardstick)
            facts["reference"] = bench.reference.info
        except (Unsupported, CannotMeasure, UsageError) as error:
            status = "skipped" if isinstance(error, Unsupported) else "error"
            stop = stop or Stop.model_validate({"status": status, "reason": keeper.shareable(str(error))})
        facts["context"] = keeper.reach
        facts["in_force"], judged = None if inputs.case.by_text else inputs.case.in_force, set(keeper.items)
        return measured.model_copy(
            update={
                "facts": measured.facts.model_copy(update=facts),
                "conditions": yardstick.conditions,
                "items": [item_facts(inputs, each, folder) for each in inputs.case.items if each.id in judged],
                "segments": keeper.segments,
                "notes": [*measured.notes, *notes, *yardstick.notes, *bench.reference.notes],
                "stop": stop,
            }
        )

    def _as_it_was_decoded(self) -> Inputs:
        """The inputs for the reference, with the options that the application most likely decoded with."""
        case, family = self._inputs.case, self._inputs.family
        plain, records = Inputs(case, self._inputs.scratch, family), list(self._records())
        if not family.has_encoder or (_never_samples(case) and all(each.tokens is not None for each in records)):
            return next(readings(plain, records))
        # With timestamps the reference loses no words at a cut, and has times to compare with the application's.
        is_limited = case.generate.get("return_timestamps") is False or not case.generate.keys().isdisjoint(LIMITS)
        timed = plain if case.long_form else with_timestamps(plain)
        heard = timed if has_long_clips(plain) or not (is_limited or timed.case.obstacle) else plain
        return Inputs(replace(heard.case, by_text=WHY_BY_TEXT), plain.scratch, family)

    def _judge_texts(self, inputs: Inputs, keeper: Keeper, yardstick: Yardstick) -> None:
        if inputs.case.obstacle:
            raise Unsupported(inputs.case.obstacle)
        examiner, calls = TextExaminer(self._bench, keeper, yardstick), self._calls.by_item
        with progress.bar("Transcripts", len(calls)) as advance:
            for clip in _called(inputs, calls):
                texts = [_as_text(each, inputs.family) for each in calls[clip.item.id]]
                examiner.examine([Decoded(inputs, [clip], [{"untraced": texts}])])
                advance()

    def _replay(self, inputs: Inputs, keeper: Keeper, yardstick: Yardstick) -> list[str]:
        """Replays the outputs, and returns notes. An item with a failed call is stored as failed, and not replayed."""
        calls, reference, lexicon = self._calls, self._bench.reference, Lexicon(inputs.family)
        records = list(self._records())
        failed = {item: each for item, own in calls.by_item.items() for each in reversed(own) if each.error}
        for record, problem in RecordExaminer(records, inputs, reference, lexicon, False).problems():
            failed[record.item.id] = Trace(error=problem, bad_output=True)
        for segment in _called(inputs, failed):
            worked = [Trace()] * any(not each.error for each in calls.by_item[segment.item.id])
            keeper.keep(Decoded(inputs, [segment], [{"untraced": [failed[segment.item.id], *worked]}]))
        if inputs.case.obstacle:
            raise Unsupported(inputs.case.obstacle)
        records = [each for each in records if each.item.id not in failed]
        examiner = RecordExaminer(records, inputs, reference, lexicon, one_seed=not calls.draws)
        examiner.examine(keeper, yardstick)
        return list(examiner.notes())

    def _records(self) -> Iterator[Record]:
        """A record for each distinct output of an item, and then for its further draws."""
        calls = self._calls
        for item in (item for item in self._inputs.case.items if item.id in calls.by_item):
            outputs = (each for each in calls.by_item[item.id] if not each.error)
            for at, output in enumerate(outputs):
                yield _record(item, output, is_draw=at == 0 and not calls.draws)
            yield from (_record(item, each, is_draw=True) for each in calls.draws.get(item.id, ()))


class _Calls:
    """Takes the place of an Examiner, and only gathers what the application gave."""

    doubtful = False

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.by_item: dict[str, list[Trace]] = {}  # each different output once
        self.draws: dict[str, list[Trace]] = {}
        self._seen: dict[str, int] = {}  # the number of calls already read, by item

    def examine(self, probings: Sequence[Probing]) -> None:
        for probing in probings:
            for segment, decodes in probing.segments():
                item, calls = segment.item.id, decodes["untraced"]
                self._add(probing, item, calls)
                if item not in self.draws and _draws_anew(probing, self.by_item[item]):
                    self._draw(probing, item)
                # Stop if the application died or does not load, or it would be restarted for every other item.
                probing.lost_worker |= bool(calls[-1].error) and probing.session.went_cold

    examine_new_calls = examine

    def add_reference_walk(self, inputs: Inputs, clip: Segment) -> None:
        """Does nothing: the reference runs after all the calls."""

    def _add(self, probing: Probing, item: str, calls: list[Trace]) -> None:
        """Collects an item's new calls, and gives each entry of `calls` the tokens that timing counts."""
        family = probing.inputs.family
        for at in range(self._seen.get(item, 0), len(calls)):
            output = _checked(calls[at], family)
            known = self.by_item.setdefault(item, [])
            known += [output] * (output not in known)
            calls[at] = output if output.sequences else with_tokens(output, family)
        self._seen[item] = len(calls)

    def _draw(self, probing: Probing, item: str) -> None:
        draws, spent = self.draws.setdefault(item, []), 0
        while spent < probing.draw_budget:
            probing.call_plainly("redrawn")
            output = _checked(probing.decodes[0].pop("redrawn")[0], probing.inputs.family)
            if not output.sequences:
                self.by_item[item].append(output)
                return
            draws.append(output)
            spent += CALL_TOKENS + len(output.sequences[0])


def _checked(output: Trace, family: Family) -> Trace:
    """The output, or a trace with an `error` if no model could have given it."""
    problem = output.text if output.bad_output else None
    if not (problem or output.error or output.sequences or family.has_encoder):
        count = len(with_tokens(output, family).sequences[0])
        if count > 2 * family.context:
            problem = f"its text has {count} tokens, and the model's context {family.context}"
    return Trace(error=problem, bad_output=True) if problem else output


def _draws_anew(probing: Probing, outputs: list[Trace]) -> bool:
    """Whether further draws can test the sampler: it must return tokens, and not start each call from one seed."""
    is_sampled = probing.sampled and probing.batch[0].options.num_beams == 1 and not probing.inputs.family.has_encoder
    return is_sampled and len(outputs) > 1 and all(each.sequences for each in outputs)


def _never_samples(case: Case) -> bool:
    """Whether the workload rules out sampling. By default, Whisper's runtimes fall back to it."""
    says_so = case.generate.get("do_sample") is False or case.generate.get("temperature") in (0, [0])
    return says_so and not (case.long_form and any(case.long_form.temperatures))


def _called(inputs: Inputs, items: dict[str, Any]) -> Iterator[Segment]:
    return (each for batch in inputs.batches() for each in batch if each.item.id in items and each.window == 0)


def _record(item: Item, output: Trace, is_draw: bool) -> Record:
    if output.sequences:
        return Record(item, output.sequences[0], output.text or None, is_draw)
    return Record(item, None, output.text)


def _as_text(output: Trace, family: Family) -> Trace:
    """The output as text, without any prefix and timestamps in its tokens."""
    if output.text or not output.sequences:
        return output
    return output.model_copy(update={"sequences": [], "text": family.shown_text(output.sequences[0])})
