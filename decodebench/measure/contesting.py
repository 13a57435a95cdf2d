"""Runs the rivals that need the reference to replay or decode, when a cell's tokens look doubtful."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ..families.inputs import Segment
from ..rivals.contest import FALSE_ALARMS
from ..rivals.feeding import Prompt, fed_otherwise
from ..rivals.searching import Search, declared_search, searches
from ..rivals.standings import Entry, Standings
from ..rivals.table import Rival
from ..schema import Conditions, Trace
from ..schema.paths import best, with_final_eos
from ..schema.twins import FP16_MAX
from .probing import Decoded, Decodes
from .reference import Output, Reference, Wanted

MOST_FED, MOST_SEARCHED, MOST_FAILING = 12, 40, 4  # segments, for each rival that keeps up
TIMES_EXPECTED = 2  # regret above this multiple of what noise should cause is doubtful
GOOD_FIT = 0.9  # once a rival fits this well, costlier ones are not tried
GAPS_BEHIND = 4  # how far a rival may fall behind the declared options before it is dropped
RUIN = -3.0  # the same for a search, as the logarithm of its winnings
# A search that is not ahead after this many items is dropped too. If the beams look sound, a true one gains slowly.
IDLE_ITEMS, IDLE_ITEMS_OF_BEAMS = 2, 8
ROTARY_BASES = (0.1, 0.5, 2.0, 10.0)


@dataclass(eq=False)
class _Contested:
    """One segment that rivals are tried on."""

    batch: Decoded
    segment: Segment
    decodes: Decodes
    entry: Entry
    fails: bool
    rescored: bool = False
    fed: bool = False
    searched: bool = False


class Contest:
    """Tries the rivals on one cell. One that falls behind is dropped, which only ends its bets."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._standings = reference, Standings()
        self._regret, self._steps, self.strays = 0.0, 0, 0
        self._counted: set[object] = set()
        self._entered: dict[object, _Contested] = {}

    def enter(self, batches: Sequence[Decoded], failing: Sequence[Decoded], conditions: Conditions) -> list[Decoded]:
        """Adds `rival` decodes. Returns the batches that gained some, which may include those of earlier calls."""
        self._conditions = conditions
        for each in (each for batch in batches for each in _contested(batch, batch in failing)):
            self._note(each)
        if not (self._failures or self._is_doubtful):
            return []
        # Failing segments go first. Otherwise the order must not depend on the outputs, or the bets would be unfair.
        ordered = sorted(self._entered.values(), key=lambda each: not each.fails)
        for each in (each for each in ordered if not each.rescored):
            each.rescored = True
            self._standings.add_rescored(each.entry)
        fed = [] if self._is_settled else ordered[: MOST_FAILING if self._failures else MOST_FED]
        changed = [each.batch for each in fed if self._feed(each)]
        changed += [each.batch for each in ordered if not self._is_settled and self._search(each)]
        return list(dict.fromkeys(changed))

    def _note(self, contested: _Contested) -> None:
        segment = contested.segment
        key = segment.item.id, segment.window
        if key not in self._counted:
            self._counted.add(key)
            self._count_strays(contested.entry)
        known = self._entered.get(key)
        if known and known.decodes is contested.decodes:
            known.fails |= contested.fails
        elif known or len(self._entered) < MOST_SEARCHED or (contested.fails and self._failures < MOST_FAILING):
            self._entered[key] = contested

    def _count_strays(self, entry: Entry) -> None:
        if choices := entry.choices:
            self._regret, self._steps = self._regret + float(choices.regrets.sum()), self._steps + len(entry.tokens)
            self.strays += int((choices.regrets > 0).sum())
        elif entry.expected is not None:
            self.strays += best(entry.output, entry.options) != entry.expected

    @property
    def _failures(self) -> int:
        return sum(each.fails for each in self._entered.values())

    @property
    def _is_doubtful(self) -> bool:
        noise = self._conditions.noise
        if noise is None or not self._steps:  # with beams, any result that differs is doubtful
            return noise is not None and self.strays > 0
        return self.strays > 1 and self._regret > TIMES_EXPECTED * noise.regret * self._steps

    @property
    def _is_settled(self) -> bool:
        """Whether the cell fails, and its cause is known."""
        rival, conditions = self._standings.best_fit, self._conditions
        if rival is None or self._standings[rival].fit < GOOD_FIT:
            return False
        return bool(self._failures or self._standings.winner(FALSE_ALARMS, conditions.noise, conditions.options))

    def _keeps_up(self, rival: Rival, slack: float) -> bool:
        standing = self._standings.get(rival)
        return standing is None or standing.error <= standing.declared_error + slack

    def _feed(self, contested: _Contested) -> bool:
        entry, noise = contested.entry, self._conditions.noise
        if contested.fed or not entry.choices:
            return False
        contested.fed, slack = True, GAPS_BEHIND * noise.gap if noise else 0.0
        fed = [
            each for each in fed_otherwise(_prompt_of(contested), len(entry.tokens)) if self._keeps_up(each[0], slack)
        ]
        traces = []
        for _, alike in groupby(fed, lambda each: list(each[1])):  # a model may take masks and no positions
            traces += self._replayed(contested, dict(alike))
        for rival, alteration in self._alterations(contested):
            if self._keeps_up(rival, slack):
                with self._reference.altered(**alteration):
                    traces += self._replayed(contested, {rival: {}})
        return self._add(contested, traces)

    def _replayed(self, contested: _Contested, rivals: dict[Rival, dict[str, Any]]) -> list[Trace]:
        entry, room = contested.entry, contested.batch.inputs.family.context - 2
        if len(entry.prompt) + len(entry.tokens) > room:  # some rivals take further positions
            return []
        outputs = [Output(entry.tokens, entry.output.prefix, **fields) for fields in rivals.values()]
        (trace,) = self._reference.replay(contested.batch.inputs, [Wanted(contested.segment, outputs)])
        pairs = zip(rivals, trace.replays, strict=False)
        return [Trace(rival=(rival.name, rival.size), replays=[replay]) for rival, replay in pairs]

    def _alterations(self, contested: _Contested) -> Iterator[tuple[Rival, dict[str, Any]]]:
        if any(each.value > FP16_MAX for each in self._conditions.ranges):
            yield Rival("overflow"), {"overflow": True}
        if re.search("rope_|rotary|llama", str(contested.batch.inputs.family.checkpoint.config)):
            yield from ((Rival("rotary-base", factor), {"rotary_base": factor}) for factor in ROTARY_BASES)

    def _search(self, contested: _Contested) -> bool:
        entry, noise = contested.entry, self._conditions.noise
        rivals = list(filter(self._is_still_in, searches(entry.options)))
        if contested.searched or entry.expected is None or not rivals:
            return False
        contested.searched, inputs, gap = True, contested.batch.inputs, noise.gap if noise else 0.0
        wanted = [declared_search(entry.options), *rivals]
        traces = self._reference.searches(inputs, contested.segment, entry.output.prefix, wanted, gap)
        if not traces or best(traces[0], entry.options) != entry.expected:
            return False  # the library's search differs in some way from these runs
        contested.decodes["searched"] = traces[:1]
        return self._add(contested, traces[1:])

    def _is_still_in(self, search: Search) -> bool:
        standing = self._standings.get(search.rival) if search.rival else None
        if standing is None:
            return True
        slow = self._conditions.options.num_beams > 1 and not self._failures
        has_had_its_turn = standing.results >= (IDLE_ITEMS_OF_BEAMS if slow else IDLE_ITEMS)
        return standing.log_winnings(None) > (0.5 if has_had_its_turn else RUIN)

    def _add(self, contested: _Contested, traces: list[Trace]) -> bool:
        if traces:
            contested.decodes.setdefault("rival", []).extend(traces)
            self._standings.add_tried(contested.entry, traces)
        return bool(traces)


def _contested(batch: Decoded, fails: bool) -> Iterator[_Contested]:
    for (segment, decodes), output in zip(batch.segments(), batch.outputs, strict=True):
        if "traced" not in decodes and batch.inputs.family.plain_call_omits_eos:
            output = with_final_eos(output, segment.options)
        if output.sequences and not segment.options.do_sample:
            entry = Entry(output, decodes, segment.prompt, segment.options)
            strays = entry.expected is not None and best(output, segment.options) != entry.expected
            yield _Contested(batch, segment, decodes, entry, fails and (strays or len(batch.batch) == 1))


def _prompt_of(contested: _Contested) -> Prompt:
    family, item = contested.batch.inputs.family, contested.segment.item
    prefixes = (each.prefix for each in (contested.entry.output, *contested.decodes.get("reference", ())))
    known = next(filter(None, prefixes), contested.segment.prompt) if family.has_prefix else contested.segment.prompt
    ids = [token for token in known if token is not None]
    if family.has_prefix:
        return Prompt(ids, languages=family.language_ids)
    text = "\n".join(str(message["content"]) for message in item.messages or ())
    plain = family.tokenizer.encode(text) if text and family.tokenizer else []
    bos, eos = family.checkpoint.config.get("bos_token_id"), contested.segment.options.eos_token_id
    return Prompt(ids, bool(item.messages), plain, [ids[0] if bos is None else bos, *eos[:1]])
