"""Ways to read a trace: the tokens that count, and the scores along them."""

import math
from collections.abc import Mapping

from .options import Options
from .traces import Candidate, Row, Step, Trace

Tokens = tuple[int, ...]


def through_eos(sequence: list[int], options: Options) -> list[int]:
    end = next((at + 1 for at, token in enumerate(sequence) if token in options.eos_token_id), len(sequence))
    return sequence[:end]


def content(sequence: list[int], options: Options) -> list[int]:
    """The generated tokens that are compared: those before EOS."""
    return [token for token in through_eos(sequence, options) if token not in options.eos_token_id]


def best(trace: Trace, options: Options) -> list[int]:
    return content(trace.sequences[0], options) if trace.sequences else []


def with_final_eos(trace: Trace, options: Options) -> Trace:
    """Restores the final EOS for a call that omits it, as Whisper's plain generate() does in some releases."""
    if trace.baked_limit:
        return trace
    eos = options.eos_token_id[:1]
    ended = [each + eos if len(each) < options.max_new_tokens else each for each in trace.sequences]
    return trace.model_copy(update={"sequences": ended})


def same_tokens(plain: Trace, other: Trace, options: Options, omits_eos: bool = False) -> bool:
    """Whether all results match. A plain call that omits EOS still pads its batch, and not always with an EOS id."""

    def same(ours: list[int], theirs: list[int]) -> bool:
        found, expected = content(ours, options), content(theirs, options)
        if omits_eos and len(expected) < len(through_eos(theirs, options)):
            expected += [options.pad_token_id] * (len(found) - len(expected))
        return found == expected

    return len(plain.sequences) == len(other.sequences) and all(map(same, plain.sequences, other.sequences))


def replayed_part(sequence: list[int], options: Options) -> list[int]:
    return through_eos(sequence, options)[: options.max_new_tokens]


def ranking_length(tokens: list[int], options: Options) -> float:
    """What a beam's sum is divided by, before the length penalty is applied to it. `tokens` has its EOS."""
    dialect = options.searches
    length = max(1, len(content(tokens, options)) if dialect.length_omits_eos else len(tokens)) + dialect.counted_prompt
    return (5 + length) / 6 if dialect.gnmt_length else length


def first_difference(ours: list[int], theirs: list[int]) -> int:
    return next(
        (at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1]),
        min(len(ours), len(theirs)),
    )


def margin_of(row: Row | None, token: int | None) -> float:
    """How far a token's score is below the row's best."""
    scores = dict(row.top) if row else {}
    return max(scores.values()) - scores[token] if token in scores else math.inf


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

    def totals(self, sequence: list[int], options: Options) -> list[float]:
        """The possible totals of a finished sequence. Some releases return the first EOS id, whichever ended it."""
        ends = options.eos_token_id if sequence[-1] in options.eos_token_id else sequence[-1:]
        found = (candidate for end in ends for candidate in self.candidates.get((*sequence[:-1], end), ()))
        return [candidate.score for candidate in found if candidate.score is not None]


def reference_rows(decodes: Mapping[str, list[Trace]], prefix: list[int] | None) -> dict[Tokens, Row]:
    """The reference's scores after each path of tokens, for this prefix only, since the language changes them."""
    rows: dict[Tokens, Row] = {}
    for trace in decodes.get("replayed", ()):
        for replay in (each for each in trace.replays if prefix is None or each.prefix == prefix):
            rows |= {tuple(replay.tokens[:step]): row for step, row in enumerate(replay.rows)}
    for reference in decodes.get("reference", [])[:1]:
        if prefix is None or reference.prefix in (None, prefix):
            rows |= Tree(reference).rows
    return rows
