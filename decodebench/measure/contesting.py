"""Has the reference replay or decode the rivals that need it, where a cell's tokens give cause for doubt."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from ..families.inputs import Segment
from ..rivals.feeding import Prompt, fed_otherwise
from ..rivals.searching import searches
from ..rivals.standings import Entry, Standings
from ..rivals.table import Rival
from ..schema import Conditions, Trace
from ..schema.paths import best, with_final_eos
from ..schema.twins import FP16_MAX
from .probing import Decoded, Decodes
from .reference import Output, Reference, Wanted

MOST_FED, MOST_SEARCHED, MOST_FAILING = 12, 40, 4  # segments, for each rival that keeps up
TIMES_EXPECTED = 2  # of the regret that noise should cause; more gives cause for doubt
GOOD_FIT = 0.9  # with such a rival in hand, dearer ones are not tried
GAPS_BEHIND, ITEMS_BEHIND = 4, 3  # how far a rival may fall behind the declared options before it is dropped
SEARCHED_AT_ONCE, IDLE_ITEMS = 4, 8  # a search that is not ahead after so many is dropped too
ROTARY_BASES = (0.1, 0.5, 2.0, 10.0)


@dataclass(eq=False)
class _Contested:
    """One segment."""

    batch: Decoded
    segment: Segment
    decodes: Decodes
    entry: Entry
    fails: bool
    fed: bool = False
    searched: bool = False


class Contest:
    """For one cell. A rival is dropped once it is behind, which only ends its bets."""

    def __init__(self, reference: Reference) -> None:
        self._reference, self._standings = reference, Standings()
        self._regret, self._steps, self.strays = 0.0, 0, 0
        self._entered: list[_Contested] = []

    def enter(self, batches: Sequence[Decoded], failing: Sequence[Decoded], conditions: Conditions) -> list[Decoded]:
        """Adds the probe `rival`. Returns the batches that got some, which may have been entered before."""
        self._conditions = conditions
        for each in (each for batch in batches for each in _contested(batch, batch in failing)):
            self._note(each)
        if not any(each.fails for each in self._entered) and not self.is_doubtful:
            return []
        # Beyond those that fail anyway, the order must not depend on the outputs, or the bets would be unfair.
        ordered = sorted(self._entered, key=lambda each: not each.fails)
        changed = []
        for each in [] if self._is_explained() else ordered[: MOST_FAILING if ordered[0].fails else MOST_FED]:
            changed += [each.batch] * self._feed(each)
        for group in [] if self._is_explained() else _batched(ordered[:MOST_SEARCHED]):
            changed += [each.batch for each in self._search(group)]
            if ordered[0].fails and self._is_explained():
                break
        return list(dict.fromkeys(changed))

    @property
    def is_doubtful(self) -> bool:
        noise = self._conditions.noise
        if noise is None or self.strays < 2:
            return False
        return not self._steps or self._regret > TIMES_EXPECTED * noise.regret * self._steps

    def _note(self, contested: _Contested) -> None:
        entry, choices = contested.entry, contested.entry.choices
        if choices:
            self._regret, self._steps = self._regret + float(choices.regrets.sum()), self._steps + len(entry.tokens)
            self.strays += int((choices.regrets > 0).sum())
        elif entry.expected is not None:
            self.strays += best(entry.output, entry.options) != entry.expected
        if any(each.decodes is contested.decodes for each in self._entered):
            return
        failing = sum(each.fails for each in self._entered)
        if len(self._entered) < MOST_SEARCHED or (contested.fails and failing < MOST_FAILING):
            self._entered.append(contested)

    def _is_explained(self) -> bool:
        rescored = Standings()
        for each in self._entered:
            rescored.add_rescored(each.entry)
        fits = (own[rival].fit for own in (rescored, self._standings) if (rival := own.best_fit))
        return any(fit >= GOOD_FIT for fit in fits)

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

    def _search(self, group: list[_Contested]) -> list[_Contested]:
        """Returns those that got a rival."""
        first, changed = group[0], []
        for each in group:
            each.searched = True
        behind = ITEMS_BEHIND if first.entry.options.num_beams > 1 else 1
        for search in searches(first.entry.options):
            standing = self._standings.get(search.rival)
            is_idle = standing and standing.results >= IDLE_ITEMS and standing.wins <= standing.losses
            if is_idle or (standing and standing.losses - standing.wins >= behind):
                continue
            results = self._reference.results_with(first.batch.inputs, [each.segment for each in group], search.changes)
            for each, own in zip(group, results, strict=True):
                rival = search.rival.name, search.rival.size
                changed += [each] * self._add(
                    each, [Trace(rival=rival, sequences=[one]) for one in own[search.place :][:1]]
                )
        return changed

    def _add(self, contested: _Contested, traces: list[Trace]) -> bool:
        if traces:
            contested.decodes.setdefault("rival", []).extend(traces)
            self._standings.add_tried(contested.entry, traces)
        return bool(traces)


def _batched(entered: list[_Contested]) -> Iterator[list[_Contested]]:
    """Those that are still to be searched. Prompts go a few at a time, which costs little more than one."""

    def call_of(each: _Contested) -> object:
        return id(each) if each.segment.stretch or each.segment.lengths else each.segment.options

    for _, alike in groupby(
        (each for each in entered if not each.searched and each.entry.expected is not None), call_of
    ):
        while group := list(islice(alike, SEARCHED_AT_ONCE)):
            yield group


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
