"""All that is known of one segment, and ways to read a trace."""

from dataclasses import dataclass
from typing import Any

from ..schema import Candidate, CheckState, Finding, Row, Step, Trace
from ..suite.options import Rules

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Evidence:
    trace: Trace
    rules: Rules
    prompt: list[Any]
    vocabulary: int
    whisper: bool = False
    language_ids: frozenset[int] = frozenset()
    other_options: bool = False  # options beyond the rules are in force
    margin: float | None = 0.001  # None for int8, which is not held to equality
    reference: Trace | None = None
    forced: Trace | None = None  # the target along the reference's tokens
    replayed: Trace | None = None  # the reference along the target's tokens
    untraced: Trace | None = None  # the target again, unwatched
    alone: Trace | None = None  # the target without the rest of the batch
    by_ids: Trace | None = None  # the target fed ids instead of embeddings


@dataclass(frozen=True)
class Outcome:
    """Of one check. A check that does not apply to the workload gives no outcome at all."""

    findings: list[Finding]
    observable: bool = True

    @property
    def state(self) -> CheckState:
        if any(finding.fails for finding in self.findings):
            return "failed"
        return "passed" if self.observable else "unobservable"


UNOBSERVABLE = Outcome([], observable=False)


def through_eos(sequence: list[int], rules: Rules) -> list[int]:
    end = next((at + 1 for at, token in enumerate(sequence) if token in rules.eos_token_id), len(sequence))
    return sequence[:end]


def content(sequence: list[int], rules: Rules) -> list[int]:
    """The generated tokens that are compared: those before EOS."""
    return [token for token in through_eos(sequence, rules) if token not in rules.eos_token_id]


def best(trace: Trace, rules: Rules) -> list[int]:
    return content(trace.sequences[0], rules) if trace.sequences else []


def first_difference(ours: list[int], theirs: list[int]) -> int:
    return next(
        (at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]),
        min(len(ours), len(theirs)),
    )


class Tree:
    """A trace's rows and candidates, by the generated tokens that lead to them."""

    def __init__(self, trace: Trace) -> None:
        self.steps: dict[int, Step] = {}
        self.rows: dict[Tokens, Row] = {}
        self.paths: dict[int, list[Tokens]] = {}  # of each step's rows
        self.candidates: dict[Tokens, list[Candidate]] = {}  # several where beams differ in Whisper's prefix alone
        paths: list[Tokens] = []
        for step in trace.steps:
            if step.index < 0:
                continue
            paths = [() if step.index == 0 else (*paths[row.parent or 0], row.token or 0) for row in step.rows]
            self.steps[step.index], self.paths[step.index] = step, paths
            for path, row in zip(paths, step.rows, strict=True):
                self.rows.setdefault(path, row)
            for candidate in step.candidates:
                self.candidates.setdefault((*paths[candidate.parent], candidate.token), []).append(candidate)

    def along(self, tokens: list[int]) -> list[Row] | None:
        """The row that chose each token, if the trace went that way throughout."""
        paths = [tuple(tokens[:at]) for at in range(len(tokens))]
        return [self.rows[path] for path in paths] if all(path in self.rows for path in paths) else None

    def totals(self, sequence: list[int], rules: Rules) -> list[float]:
        """What a finished sequence may add up to. Some releases return the first EOS id, whichever ended the beam."""
        ends = rules.eos_token_id if sequence[-1] in rules.eos_token_id else sequence[-1:]
        found = (candidate for end in ends for candidate in self.candidates.get((*sequence[:-1], end), ()))
        return [candidate.score for candidate in found if candidate.score is not None]
