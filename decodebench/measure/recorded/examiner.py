"""Checks records against the reference."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from ...errors import UsageError
from ...families.inputs import Inputs, Segment
from ...schema.paths import best, content
from ...support import progress
from ..comparing import Comparing
from ..keeping import Keeper
from ..probing import Decoded, Decodes
from ..reference import Reference
from ..replaying import fill_a_replay
from ..twin import Yardstick
from ..walks import reference_clip
from .clips import Clip
from .outputs import USUAL_LIMIT, Outputs
from .record import Record
from .texts import Lexicon

LIMITS = ("max_new_tokens", "max_length")


class RecordExaminer:
    """Examines records; an item may have several, or none. With `one_seed`, items' draws may be correlated."""

    def __init__(
        self, records: Sequence[Record], inputs: Inputs, reference: Reference, lexicon: Lexicon, one_seed: bool
    ) -> None:
        self._all, self._inputs, self._reference, self._lexicon = records, inputs, reference, lexicon
        self._one_seed = one_seed
        self._records: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            self._records[record.item.id].append(record)
        self._outputs = Outputs(reference, inputs, lexicon, self._room_for())
        self._segments = [each for batch in inputs.batches() for each in batch if each.item.id in self._records]

    def problems(self) -> Iterator[tuple[Record, str]]:
        """The records whose text and tokens contradict each other. Raises UsageError for a clip that is too long."""
        for segment in self._segments:
            if segment.window:
                raise UsageError(f"{segment.item.where}: a clip longer than one window needs return_timestamps = true")
            for record in self._records[segment.item.id]:
                if not self._agrees(record, segment):
                    yield record, "its `text` is not what its `tokens` spell"

    def examine(self, keeper: Keeper, yardstick: Yardstick) -> None:
        """Examines all the records, and stores their decodes through `keeper`."""
        self._keeper, self._comparing = keeper, Comparing(self._reference, yardstick)
        with progress.bar("Records", len(self._segments)) as advance:
            waiting: list[Segment] = []
            for segment in self._segments:
                waiting.append(segment)
                if self._inputs.case.long_form:
                    self._examine_clip(waiting.pop())
                    advance()
                elif segment is self._segments[-1] or fill_a_replay(waiting):
                    self._examine_together(waiting)
                    advance(len(waiting))
                    waiting = []

    def notes(self) -> Iterator[str]:
        if self._outputs.room_for:
            yield f"no max_new_tokens was given, so each output must end at EOS or after {USUAL_LIMIT} tokens"
        if any(each.tokens is None for each in self._all):
            yield "text was judged by its tokenisation with the least regret"
        for segment in [] if self._inputs.family.has_prefix else self._segments:
            if _begins_with_its_prompt(self._records[segment.item.id][0], segment):
                yield f"the output of item {segment.item.id} begins with its prompt; give only what follows that"
                return

    def _examine_together(self, segments: list[Segment]) -> None:
        pairs = [(record, each) for each in segments for record in self._records[each.item.id]]
        merged: dict[str, tuple[Segment, Decodes]] = {}
        for segment, decodes in self._outputs.decodes(pairs):
            own = merged.setdefault(segment.item.id, (segment, {}))[1]
            for probe, traces in decodes.items():
                known = own.setdefault(probe, [])
                known += [each for each in traces if probe == "redrawn" or each not in known]
        self._examine([Decoded(self._inputs, [segment], [decodes]) for segment, decodes in merged.values()])

    def _examine_clip(self, whole: Segment) -> None:
        """Examines one clip. Of several records, it takes the one least like the reference's output."""
        records, expected = self._records[whole.item.id], None
        if not whole.options.do_sample:
            with self._reference.as_checkpoint():
                expected = reference_clip(self._reference, self._inputs, whole)
            tokens = expected.sequences[0]
            records = sorted(records, key=lambda each: -Levenshtein.distance(each.tokens or [], tokens))
        clip = Clip(self._outputs, records[0], whole)
        for segment, trace in clip.windows():
            self._examine([Decoded(self._inputs, [segment], [{"untraced": [trace]}])])
        self._keeper.keep_whole(whole, {"clip": [clip.walk.whole()]})
        if expected:
            self._keeper.keep_whole(whole, {"clip-reference": [expected]})

    def _examine(self, batches: list[Decoded]) -> None:
        self._comparing.hold(batches)
        limit = self._comparing.conditions.tolerance.worst_regret
        contested = self._comparing.contest(batches, [each for each in batches if _strays(each, limit)])
        for decoded in dict.fromkeys([*batches, *contested]):
            # Draws from one seed are correlated, as the rows of a batch may be, and are tested separately.
            self._keeper.keep(decoded, first_row=len(self._keeper.items) if self._one_seed and decoded.sampled else 0)

    def _agrees(self, record: Record, segment: Segment) -> bool:
        if record.tokens is None or record.text is None or not self._inputs.family.has_tokenizer:
            return True
        text = self._outputs.text(record.text)
        tokens = self._outputs.split_prefix(segment, record.tokens)[1]
        return any(text.is_end(text.through(each)) for each in (record.tokens, content(tokens, segment.options)))

    def _room_for(self) -> int | None:
        """A limit on new tokens that no record comes near. None if the options set one, or the model is Whisper."""
        family = self._inputs.family
        named = family.checkpoint.generation | self._inputs.case.generate
        if family.has_prefix or any(named.get(key) is not None for key in LIMITS):
            return None
        tokenise = self._lexicon.tokenise
        outputs = (tokenise(each.text or "") if each.tokens is None else each.tokens for each in self._all)
        return 2 * max(map(len, outputs), default=0) + USUAL_LIMIT


def _begins_with_its_prompt(record: Record, segment: Segment) -> bool:
    if record.tokens is not None:
        return record.tokens[: len(segment.prompt)] == segment.prompt
    return isinstance(record.item.prompt, str) and (record.text or "").startswith(record.item.prompt)


def _strays(decoded: Decoded, limit: float) -> bool:
    """Whether a token has more regret than the limit, or a search in fp32 has another result than the reference's."""
    ((segment, output, expected),) = decoded.compared()
    replays = (each for trace in decoded.decodes[0].get("replayed", ()) for each in trace.replays)
    if any(regret is None or regret > limit for each in replays for regret in each.regrets):
        return True
    is_exact = segment.options.num_beams > 1 and "checkpoint" not in decoded.decodes[0]
    return is_exact and expected is not None and best(expected, segment.options) != best(output, segment.options)
