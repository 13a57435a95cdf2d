"""Recovers the tokens behind a text: of all its tokenisations, the one with the least regret under the reference.

Tokenising a text again need not give the tokens that were generated, and one wrong split has the regret of a gross
fault. So tokenisations are replayed in rounds. Each replay shows what the other fitting tokens would cost at each
place, and the next round tries the cheapest path through all that is known, counting what is unknown as free.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from ...families.inputs import Inputs, Segment
from ...schema import Options, Replay, Row
from ...schema.paths import content
from ...schema.traces import FULL_ROW
from ..reference import Output, Reference, Wanted
from .texts import Place, Text

Tokens = tuple[int, ...]

ROUNDS = 10  # besides those that get further into the text without any regret
STARTS_A_ROUND = 4
BANNED = 100.0  # the cost of a token that no score would allow, and of going past the limit
COUNTS_A_PLACE = 4  # paths of different lengths kept for one place, since only some length may reach the limit


@dataclass
class Search:
    """The search for one segment's tokens. They end with EOS, or at one of the counts in `limits`."""

    segment: Segment
    text: Text
    limits: Collection[int]
    may_stop_early: bool = False  # later windows contain the rest of the text
    replays: dict[Tokens, Replay] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._options = self.segment.options
        self._costs: dict[Place, dict[int, float]] = defaultdict(dict)
        self._totals: dict[Tokens, float] = {}
        # Starts that are known to have no regret, with how far into the text each comes; None once it is tried.
        self._starts: dict[Tokens, int | None] = {}
        self._furthest, self._rounds_left = 0, ROUNDS

    @property
    def best(self) -> list[int] | None:
        """The tokenisation with the least regret so far. None if no tokens give the text."""
        untried = next(iter(self._starts), ())
        tokens = min(self._totals, key=self._totals.__getitem__) if self._totals else self._cheapest(untried)
        return None if tokens is None else list(tokens)

    def start_from(self, tokens: list[int]) -> None:
        """Seeds the search with tokens known to have no regret, as far as they match the text."""
        place, start = Place(), list[int]()
        for token in content(tokens, self._options):
            if not (following := self.text.after(place, token)):
                break
            place, start = following, [*start, token]
        self._starts[tuple(start)] = place.offset

    def proposals(self) -> list[Tokens]:
        self._rounds_left -= 1
        if self._rounds_left < 0 or 0 in self._totals.values():
            return []
        untried = {start: offset for start, offset in self._starts.items() if offset is not None}
        starts = heapq.nlargest(STARTS_A_ROUND, untried, key=untried.__getitem__)
        self._starts |= dict.fromkeys(starts)
        spellings = dict.fromkeys(map(self._cheapest, [*starts, ()] if self._totals or not starts else starts))
        return [each for each in spellings if each and each not in self._totals]

    def take(self, tokens: Tokens, replay: Replay) -> None:
        self.replays[tokens] = replay
        regrets = [BANNED if each is None else each for each in replay.regrets]
        self._totals[tokens] = sum(regrets) + BANNED * (len(tokens) > self._options.max_new_tokens)
        place, is_sure, furthest = Place(), True, self._furthest
        for step, (token, row) in enumerate(zip(replay.tokens, replay.rows, strict=True)):
            fitting = self._learn(place, row)
            self._costs[place][token] = regrets[step]
            for other in (each for each, cost in fitting.items() if is_sure and not cost and each != token):
                offset = (self._following(place, other) or place).offset
                self._starts.setdefault((*tokens[:step], other), offset)
                self._furthest = max(self._furthest, offset)
            place, is_sure = self._following(place, token) or place, is_sure and not regrets[step]
        self._rounds_left += self._furthest > furthest

    def _learn(self, place: Place, row: Row) -> dict[int, float]:
        """Notes the cost of the row's tokens that fit at this place, and returns them."""
        listed, ends = _regrets_in(row, self._options), self._options.eos_token_id
        fitting = {token: cost for token, cost in listed.items() if self._following(place, token)}
        # Neighbouring times lead to much the same, so only the best is followed.
        times = [token for token in (*fitting, *self._costs[place]) if self.text.is_time(token) and token not in ends]
        unlisted = max(listed.values()) if len(listed) == FULL_ROW else BANNED
        known = {
            token: cost
            for token, cost in (self._costs[place] | fitting).items()
            if token in times[:1] or token not in times
        }
        self._costs[place] = dict.fromkeys(self._guesses(place), unlisted) | known
        return fitting

    def _cheapest(self, start: Tokens) -> Tokens | None:
        """Dijkstra's search over places and counts of tokens. Of equally cheap ways, the furthest goes first."""
        if start and start[-1] in self._options.eos_token_id:
            return start
        limit, first = self._options.max_new_tokens, self.text.through(list(start))
        assert first
        ways: list[tuple[int, int]] = [(-1, -1)]  # each a token, after the way with that index
        queue, counts = [(0.0, 0, 0, len(start), first, False)], defaultdict[Place, Counter[int]](Counter)
        while queue:
            cost, _, way, count, place, ended = heapq.heappop(queue)
            if ended or self._stops_at(place, count):
                return start + _tokens_to(way, ways)
            if count in counts[place] or len(counts[place]) == COUNTS_A_PLACE:
                continue
            counts[place][count] += 1
            for token, own in (self._costs.get(place) or dict.fromkeys(self._guesses(place), 0.0)).items():
                if following := self._following(place, token):
                    ends = token in self._options.eos_token_id
                    ways.append((token, way))
                    total = cost + own + BANNED * (count == limit)
                    heapq.heappush(queue, (total, -following.offset, len(ways) - 1, count + 1, following, ends))
        return None

    def _stops_at(self, place: Place, count: int) -> bool:
        limit = self._options.max_new_tokens
        if self.text.is_end(place):
            return count in self.limits or count > limit or not self._options.eos_token_id
        return self.may_stop_early and count == limit

    def _following(self, place: Place, token: int) -> Place | None:
        if token in self._options.eos_token_id:
            is_shown = self.text.is_end(self.text.after(place, token))
            return place if self.may_stop_early or is_shown or self.text.is_end(place) else None
        return self.text.after(place, token)

    def _guesses(self, place: Place) -> Iterator[int]:
        if self.text.is_end(place):
            yield from self._options.eos_token_id[:1]
        elif (token := self.text.guess(place)) is not None:
            yield token


def carry_out(searches: Sequence[Search], reference: Reference, inputs: Inputs) -> None:
    """Runs the searches together, so that their replays share forward passes. One ends if its replay fails."""
    while proposed := [(search, spellings) for search in searches if (spellings := search.proposals())]:
        wanted = []
        for search, spellings in proposed:
            limit = search.segment.options.max_new_tokens
            wanted.append(Wanted(search.segment, [Output(list(each[:limit]), any_stop=True) for each in spellings]))
        searches = []
        for (search, spellings), trace in zip(proposed, reference.replay(inputs, wanted), strict=True):
            for tokens, replay in zip(spellings, trace.replays, strict=False):
                search.take(tokens, replay)
            searches += [search] if trace.replays else []


def _regrets_in(row: Row, options: Options) -> dict[int, float]:
    """The regret of each of the row's top tokens. It is 0 for all when sampling, as any of them may be drawn."""
    places = len(row.top) if options.do_sample else options.num_beams
    last_place = min((score for _, score in row.top[:places]), default=0.0)
    return {token: max(0.0, last_place - score) for token, score in row.top}


def _tokens_to(way: int, ways: list[tuple[int, int]]) -> Tokens:
    tokens = []
    while way:
        token, way = ways[way]
        tokens.append(token)
    return tuple(reversed(tokens))
