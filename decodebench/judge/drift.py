"""Compares the target's scores with the reference's, wherever both scored the same context."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ..schema import Options, Row, Trace
from ..schema.paths import Tree, reference_rows
from ..schema.traces import FULL_ROW
from .evidence import Evidence


@dataclass(frozen=True)
class RowPair:
    step: int
    expected: Row
    found: Row
    temperature: float  # that the scores were divided by
    ignored: int | None = None  # a token left out of the comparison
    may_jump: bool = False  # some rule bans tokens by their scores, so rounding can ban even the best

    @property
    def shared(self) -> list[tuple[float, float]]:
        """The two logits of each token that both rows list."""
        found = self._scores(self.found)
        pairs = ((score, found[token]) for token, score in self.expected.top if token in found)
        return [(ours * self.temperature, theirs * self.temperature) for ours, theirs in pairs]

    @property
    def error(self) -> float:
        """The most by which the gap between two tokens differs. Adding a constant to a row changes no choice."""
        ours, theirs = self._scores(self.expected), self._scores(self.found)
        shifts = [theirs[token] - ours[token] for token in ours.keys() & theirs.keys()]
        highest, lowest = list(shifts), list(shifts)
        if len(self.expected.top) == len(self.found.top) == FULL_ROW and not self.may_jump:
            # A token missing from a full row scores no more than the row's last. A shorter row was cut by some rule.
            highest += [theirs[token] - min(ours.values()) for token in theirs.keys() - ours.keys()]
            lowest += [min(theirs.values()) - ours[token] for token in ours.keys() - theirs.keys()]
        return max(0.0, max(highest) - min(lowest)) * self.temperature if highest else 0.0

    @property
    def kl_divergence(self) -> float | None:
        """A lower bound on the KL divergence: all tokens that the rows do not share count as one."""
        if self.expected.normaliser is None or self.found.normaliser is None:
            return None
        chances = [
            (math.exp(ours - self.expected.normaliser), math.exp(theirs - self.found.normaliser))
            for ours, theirs in self.shared
        ]
        chances.append((1 - sum(ours for ours, _ in chances), 1 - sum(theirs for _, theirs in chances)))
        least = 1e-5  # stored scores are rounded
        return max(0.0, sum(ours * math.log(ours / max(theirs, least)) for ours, theirs in chances if ours > least))

    def _scores(self, row: Row) -> dict[int, float]:
        return {token: score for token, score in row.top if token != self.ignored}


def row_pairs(evidence: Evidence, trace: Trace | None) -> Iterator[RowPair]:
    """The reference's and the trace's rows for each context that both scored, in the order of steps."""
    if trace is None or not trace.steps or not trace.scores_traceable:
        return
    expected = reference_rows(evidence.decodes, trace.prefix)
    temperature = evidence.options.temperature if evidence.options.do_sample else 1.0
    padding = _penalised_padding(evidence.options)
    may_jump = bool(evidence.conditions.other_options)
    for path, row in Tree(trace).rows.items():
        if path in expected and padding not in path and not jumps(evidence, expected[path], row):
            yield RowPair(len(path), expected[path], row, temperature, padding, may_jump)


def jumps(evidence: Evidence, expected: Row, found: Row) -> bool:
    """Whether only one of the rows bans all text, which is left to regret to judge.

    Whisper bans text where timestamps together are likelier than any text token, and rounding can tip that.
    """
    rules = evidence.long_form
    return bool(rules) and _only_timestamps(evidence, expected) != _only_timestamps(evidence, found)


def _only_timestamps(evidence: Evidence, row: Row) -> bool:
    assert evidence.long_form
    return all(evidence.long_form.is_timestamp(token) for token, _ in row.top)


def first_drift(evidence: Evidence, trace: Trace | None) -> RowPair | None:
    """The first pair of rows that differ beyond tolerance. The tokens may still agree for a while after it."""
    return next((pair for pair in row_pairs(evidence, trace) if pair.error > evidence.tolerance.score_error), None)


def _penalised_padding(options: Options) -> int | None:
    """The pad token, if penalties apply. Libraries penalise a batch's padding too, which is harmless in itself."""
    penalised = options.repetition_penalty != 1 or options.no_repeat_ngram_size
    return options.pad_token_id if penalised and options.pad_token_id not in options.eos_token_id else None
