"""Scores each rival from a segment's decodes. Both measuring and judging use it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..schema import Noise, Options, Trace
from ..schema.paths import best, content, reference_rows, replayed_part
from .choices import Choices
from .contest import BEAM_RIVALS, GREEDY_RIVALS, Standing, wins_at
from .rescoring import rescored
from .table import Rival


@dataclass(frozen=True)
class Entry:
    """One output of a target, with the segment's other decodes by probe."""

    output: Trace
    decodes: Mapping[str, list[Trace]]
    prompt: Sequence[int | None]
    options: Options

    @property
    def tokens(self) -> list[int]:
        return replayed_part(self.output.sequences[0], self.options) if self.output.sequences else []

    @property
    def choices(self) -> Choices | None:
        """The output's choices with the reference's scores. None unless it is greedy and was replayed."""
        if self.options.num_beams > 1 or self.options.do_sample or not (tokens := self.tokens):
            return None
        known = reference_rows(self.decodes, self.output.prefix)
        rows = [known[path] for step in range(len(tokens)) if (path := tuple(tokens[:step])) in known]
        replays = (each for trace in self.decodes.get("replayed", ()) for each in trace.replays)
        regrets = next((each.regrets for each in replays if each.tokens == tokens), [])
        return Choices.of(tokens, rows, regrets) if len(rows) == len(tokens) else None

    @property
    def expected(self) -> list[int] | None:
        """The reference's own result."""
        reference = next((each for each in self.decodes.get("reference", ()) if each.sequences), None)
        return best(reference, self.options) if reference else None

    def results_of(self, runs: Trace) -> list[list[int]]:
        return [content(each, self.options) for each in runs.sequences]


class Standings(defaultdict[Rival, Standing]):
    def __init__(self) -> None:
        super().__init__(Standing)

    def add_rescored(self, entry: Entry) -> None:
        if (choices := entry.choices) and not entry.options.renormalize_logits:
            for rival, its_choices in rescored(choices, entry.output.prefix or entry.prompt, entry.options):
                self[rival].add_choices(choices, its_choices)

    def add_tried(self, entry: Entry, traces: Sequence[Trace]) -> None:
        """Scores the rivals that the reference had to replay or decode, from their `traces`."""
        choices, expected = entry.choices if traces else None, entry.expected
        runs = entry.decodes.get("searched")  # fp32 has no noise, and needs no further ones
        declared = entry.results_of(runs[0]) if runs else [] if expected is None else [expected]
        for trace in traces:
            if trace.rival is None:
                continue
            standing = self[Rival(*trace.rival)]
            for replay in trace.replays:
                if choices and replay.tokens == entry.tokens:
                    standing.add_choices(choices, Choices.of(replay.tokens, replay.rows, replay.regrets))
            if trace.sequences and declared:
                standing.add_result(best(entry.output, entry.options), declared, entry.results_of(trace))

    def winner(self, risk: float, noise: Noise | None, options: Options) -> Rival | None:
        """The rival that won most, if together they won more than a sound target would allow at this risk."""
        winnings = {rival: standing.log_winnings(noise) for rival, standing in self.items()}
        count = BEAM_RIVALS if options.num_beams > 1 else GREEDY_RIVALS
        return max(winnings, key=winnings.__getitem__) if wins_at(risk, winnings.values(), count) else None

    @property
    def best_fit(self) -> Rival | None:
        """The rival that best explains the target's errors. A later one must be clearly better than an earlier one."""
        found = None
        for rival, standing in self.items():
            if standing.explains and (found is None or standing.fit > self[found].fit + 0.01):
                found = rival
        return found
