"""From records to the decodes that the judge takes: tokens as a loop would have returned them, EOS included."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import UsageError
from ...families.inputs import Inputs, Segment
from ...schema import Options, Trace
from ...schema.paths import content
from ..probing import Decodes
from ..reference import Output, Reference, Wanted
from ..replaying import can_replay
from .record import Record
from .spelling import BANNED, Search, carry_out
from .texts import Lexicon, Text

USUAL_LIMIT = Options().max_new_tokens  # generate()'s default


@dataclass
class Outputs:
    """Turns the records of one case into decodes."""

    reference: Reference
    inputs: Inputs
    lexicon: Lexicon
    room_for: int | None = None  # the new tokens to allow, if the options set no limit

    def decodes(self, pairs: Sequence[tuple[Record, Segment]]) -> list[tuple[Segment, Decodes]]:
        """The decodes for prompts, or clips without timestamps. Each segment comes back with its limit set."""
        pairs = [(record, self._with_room(segment)) for record, segment in pairs]
        searches = [self.search(own, each.text or "") if each.tokens is None else None for each, own in pairs]
        self.carry_out(list(filter(None, searches)))
        found = []
        for (record, segment), search in zip(pairs, searches, strict=True):
            decodes = self._of_text(record, search) if search else self._of_tokens(record, segment)
            tokens = decodes["untraced"][0].sequences[0]
            stopped = self.room_for and len(tokens) == len(content(tokens, segment.options)) == USUAL_LIMIT
            found.append((limited(segment, USUAL_LIMIT) if stopped else segment, decodes))
        return found

    def text(self, text: str) -> Text:
        return Text(text, self.lexicon, in_segments=self.inputs.case.long_form is not None)

    def search(self, segment: Segment, text: str, may_stop_early: bool = False) -> Search:
        search = Search(segment, self.text(text), self._limits(segment), may_stop_early)
        options = segment.options
        # No replay shows which beam wins, and its tokens need not be the best at each step.
        if not options.do_sample and (options.num_beams > 1 or self.inputs.case.long_form or not self._can_replay):
            search.start_from(next(iter(self.reference.trace(self.inputs, segment).sequences), []))
        return search

    def carry_out(self, searches: Sequence[Search]) -> None:
        if self._can_replay:
            carry_out(searches, self.reference, self.inputs)

    def spelling(self, record: Record, search: Search) -> list[int]:
        if (tokens := search.best) is not None:
            spelled, stops = tokens[:-1], search.segment.options.eos_token_id
            # Text that shows no stop token may have ended on any.
            is_open = len(stops) > 1 and tokens[-1] in stops and search.text.is_end(search.text.through(spelled))
            return self.ended(search.segment, spelled) if is_open else tokens
        # Some tokenizers put characters between their tokens.
        text, tokens = search.text.text, self.lexicon.tokenise(search.text.text)
        if self.inputs.family.text(tokens).strip() != text.strip():
            raise UsageError(f"{record.item.where}: no tokens of {self.inputs.case.model.name} decode to its `text`")
        return self.ended(search.segment, tokens)

    def ended(self, segment: Segment, tokens: list[int], others: Sequence[int] = ()) -> list[int]:
        """Appends the likeliest EOS, or one of `others`, to tokens that stop without one. The judge checks it too."""
        options, limits = segment.options, self._limits(segment)
        ends = [*options.eos_token_id, *others]
        if content(tokens, options) != tokens or len(tokens) in limits or len(tokens) > max(limits) or not ends:
            return tokens
        if len(ends) == 1 or not (self._can_replay and all(0 <= each < self._vocabulary for each in tokens)):
            return [*tokens, ends[0]]
        (trace,) = self.reference.replay(self.inputs, [Wanted(segment, [Output([*tokens, end]) for end in ends])])
        scores = dict(trace.replays[0].rows[-1].top) if trace.replays else {}
        regrets = [BANNED if each.regrets[-1] is None else each.regrets[-1] for each in trace.replays] or [0] * len(
            ends
        )
        _, end = min(zip(regrets, ends, strict=True), key=lambda pair: (pair[0], -scores.get(pair[1], -BANNED)))
        return [*tokens, end]

    def _of_text(self, record: Record, search: Search) -> Decodes:
        tokens = self.spelling(record, search)
        decodes = {"untraced": [Trace(sequences=[tokens])]}
        if replay := search.replays.get(tuple(tokens)):
            decodes["replayed"] = [Trace(replays=[replay])]
        return decodes

    def _of_tokens(self, record: Record, segment: Segment) -> Decodes:
        prefix, tokens = self.split_prefix(segment, record.tokens or [])
        trace = Trace(sequences=[self.ended(segment, tokens)], prefix=prefix)
        # Text does not show which of its tokenisations was drawn, so only tokens can test a sampler's odds.
        drawn = record.is_draw and segment.options.do_sample and segment.options.num_beams == 1
        return {"untraced": [trace], "redrawn": [trace]} if drawn else {"untraced": [trace]}

    def split_prefix(self, segment: Segment, tokens: list[int]) -> tuple[list[int] | None, list[int]]:
        """Whisper's prefix, if the tokens begin with one, and what follows it."""
        if not self.inputs.family.has_prefix or tokens[:1] != segment.prompt[:1]:
            return None, tokens
        return tokens[: len(segment.prompt)], tokens[len(segment.prompt) :]

    def _with_room(self, segment: Segment) -> Segment:
        room = self.inputs.family.context - len(segment.prompt)
        return limited(segment, min(self.room_for, room)) if self.room_for else segment

    def _limits(self, segment: Segment) -> set[int]:
        return {segment.options.max_new_tokens, *([USUAL_LIMIT] if self.room_for else [])}

    @property
    def _can_replay(self) -> bool:
        return can_replay(self.inputs.case)

    @property
    def _vocabulary(self) -> int:
        return self.inputs.family.vocabulary


def limited(segment: Segment, most: int) -> Segment:
    least = min(segment.options.min_new_tokens, most)
    return replace(segment, options=replace(segment.options, max_new_tokens=most, min_new_tokens=least))
