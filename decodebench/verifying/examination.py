"""Holds records against the reference, and gathers the evidence of their cell."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure, Unsupported, UsageError
from ..families.inputs import Inputs, Segment
from ..measure.describing import case_facts, conditions_of, item_facts
from ..measure.keeping import Keeper
from ..measure.mistakes import search_wrongly
from ..measure.probing import Decoded
from ..measure.provenance import this_machine
from ..measure.replaying import fill_a_replay, hold_to_reference
from ..measure.walks import reference_clip
from ..schema import CellEvidence, CellFacts, Stop
from ..schema.paths import content
from ..store import Store
from ..support import progress
from .claim import Claim
from .clips import Clip
from .loaded import Loaded
from .outputs import USUAL_LIMIT, Outputs
from .records import Record

LIMITS = ("max_new_tokens", "max_length")


class Examination:
    """`folder` is where the records' clips are named from."""

    def __init__(
        self, claim: Claim, records: list[Record], inputs: Inputs, loaded: Loaded, store: Store, folder: Path
    ) -> None:
        self._claim, self._inputs, self._folder, self._reference = claim, inputs, folder, loaded.reference
        self._records, self._lexicon = {record.item.id: record for record in records}, loaded.lexicon
        self._keeper = Keeper(store, inputs, loaded.reference, folder)
        self._outputs = Outputs(loaded.reference, inputs, loaded.lexicon, self._room_for())

    def evidence(self, facts: dict[str, Any]) -> CellEvidence:
        """`facts` are the cell's names and precision. Raises UsageError for a bad record, before the model loads."""
        inputs, case, stop = self._inputs, self._inputs.case, None
        inputs.make_features()
        segments = [segment for batch in inputs.batches() for segment in batch]
        for segment in segments:
            self._check(self._records[segment.item.id], segment)
        self._reference.begin_cell()
        try:
            if case.obstacle:
                raise Unsupported(case.obstacle)
            self._examine_all(segments)
            facts = facts | {"reference": self._reference.info}
        except (Unsupported, CannotMeasure) as error:
            status = "skipped" if isinstance(error, Unsupported) else "error"
            stop = Stop.model_validate({"status": status, "reason": self._keeper.shareable(str(error))})
        judged = set(self._keeper.items)
        return CellEvidence(
            facts=CellFacts(**facts, **case_facts(case), machine=this_machine()),
            conditions=conditions_of(inputs, self._claim.tolerance).model_copy(update={"recorded": True}),
            suite="",
            items=[item_facts(inputs, item, self._folder) for item in case.items if item.id in judged],
            segments=self._keeper.segments,
            notes=[*case.notes, *self._notes(segments)],
            stop=stop,
        )

    def _examine_all(self, segments: list[Segment]) -> None:
        with progress.bar("Records", len(segments)) as advance:
            waiting: list[Segment] = []
            for segment in segments:
                waiting.append(segment)
                if self._inputs.case.long_form:
                    self._examine_clip(waiting.pop())
                    advance()
                elif segment is segments[-1] or fill_a_replay(waiting):
                    self._examine_together(waiting)
                    advance(len(waiting))
                    waiting = []

    def _examine_together(self, segments: list[Segment]) -> None:
        made = self._outputs.decodes([self._records[each.item.id] for each in segments], segments)
        self._examine([Decoded(self._inputs, [segment], [decodes]) for segment, decodes in made])

    def _examine_clip(self, whole: Segment) -> None:
        clip = Clip(self._outputs, self._records[whole.item.id], whole)
        for segment, trace in clip.windows():
            self._examine([Decoded(self._inputs, [segment], [{"untraced": [trace]}])])
        self._keeper.keep_whole(whole, {"clip": [clip.walk.whole()]})
        if not whole.options.do_sample:
            self._keeper.keep_whole(whole, {"clip-reference": [reference_clip(self._reference, self._inputs, whole)]})

    def _examine(self, batches: list[Decoded]) -> None:
        hold_to_reference(self._reference, batches)
        if self._claim.tolerance.reduced:
            search_wrongly(self._reference, batches)
        for decoded in batches:
            # Draws from one seed are tied together, as the rows of a batch may be, and are tested apart.
            self._keeper.keep(decoded, first_row=0 if self._claim.seed is None else len(self._keeper.items))

    def _check(self, record: Record, segment: Segment) -> None:
        where = record.item.where
        if segment.window:
            raise UsageError(f"{where}: a clip longer than one window needs return_timestamps = true")
        if record.tokens is None or record.text is None or not self._inputs.family.has_tokenizer:
            return
        text = self._outputs.text(record.text)
        tokens = self._outputs.split_prefix(segment, record.tokens)[1]
        if not any(text.is_end(text.through(each)) for each in (record.tokens, content(tokens, segment.options))):
            raise UsageError(f"{where}: its `text` is not what its `tokens` spell; keep the one that is to be judged")

    def _room_for(self) -> int | None:
        """Where nothing names a limit, one that no record comes near."""
        family = self._inputs.family
        named = family.checkpoint.generation | self._inputs.case.generate
        if family.has_prefix or any(named.get(key) is not None for key in LIMITS):
            return None
        records = self._records.values()
        outputs = (self._lexicon.tokenise(each.text or "") if each.tokens is None else each.tokens for each in records)
        return 2 * max(map(len, outputs), default=0) + USUAL_LIMIT

    def _notes(self, segments: list[Segment]) -> Iterator[str]:
        if self._outputs.room_for:
            yield f"no max_new_tokens was given, so each output must end at EOS or after {USUAL_LIMIT} tokens"
        if self._claim.weights:
            yield f"{self._claim.weights.name} is recorded, and the outputs are held against the checkpoint's weights"
        if any(each.tokens is None for each in self._records.values()):
            yield "text was judged by the tokens that spell it with the least regret"
        for segment in [] if self._inputs.family.has_prefix else segments:
            if (self._records[segment.item.id].tokens or [])[: len(segment.prompt)] == segment.prompt:
                yield f"the tokens of item {segment.item.id} begin with its prompt; `tokens` are those that follow it"
                return
