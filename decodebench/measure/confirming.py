"""Greedy tokens without any regret are the reference's own, so their replay can replace its decode."""

from ..families.inputs import Segment
from ..schema import Replay, Row, Step, Trace

CLEAR_LEAD = 1e-4  # with a smaller lead, one pass over many tokens may rank two differently than a single step does


def as_own_decode(replay: Replay, segment: Segment, has_prefix: bool) -> Trace | None:
    """The trace that the reference would give, if the replay shows that it would choose just these tokens."""
    options, tokens, prefix = segment.options, replay.tokens, replay.prefix or segment.prompt
    ended = tokens[-1] in options.eos_token_id or len(tokens) == options.max_new_tokens
    if options.num_beams > 1 or not (ended and replay.rows and all(map(_leads_clearly, tokens, replay.rows))):
        return None
    if replay.language_regret or not _starts_as_asked(prefix, segment):
        return None
    steps, total = [], 0.0
    for index, row in enumerate(replay.rows):
        place = {"parent": 0, "token": tokens[index - 1], "score": round(total, 5)} if index else {}
        steps.append(Step(index=index, rows=[row.model_copy(update=place)]))
        total += row.top[0][1]
    return Trace.model_validate({"sequences": [tokens], "prefix": prefix if has_prefix else None, "steps": steps})


def _leads_clearly(token: int, row: Row) -> bool:
    if not row.top or row.top[0][0] != token:
        return False
    return len(row.top) == 1 or row.top[0][1] - row.top[1][1] > CLEAR_LEAD


def _starts_as_asked(prefix: list[int] | list[int | None], segment: Segment) -> bool:
    if len(prefix) != len(segment.prompt) or None in prefix:
        return False
    return all(asked in (None, found) for asked, found in zip(segment.prompt, prefix, strict=True))
