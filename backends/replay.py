"""What the reference makes of tokens that another decoder chose, from its logits along them.

Each row of logits is reduced to a few numbers on the device that made it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch

from .decoder.confidence import scale_of
from .decoder.options import Options
from .recorder import TOP_TOKENS
from .rivals import Rivals

Process = Callable[[torch.Tensor], torch.Tensor]  # one step's logits processors
MASKED = -1e8
LEAST_PUSH, MOST_PUSH, HALVINGS = 1e-5, 32.0, 9


def describe(
    tokens: list[int],
    logits: Iterable[torch.Tensor],
    process: Callable[[int, torch.Tensor], torch.Tensor],
    options: Options,
    prompt: list[int],
    with_rows: bool,
    with_confidence: bool = False,
    any_stop: bool = False,
) -> dict[str, Any]:
    """The fields of a stored Replay. One row is taken from `logits` for each token; `process` takes the step first.

    With `any_stop`, the output does not show which EOS id ended it.
    """
    beams = options.num_beams > 1
    rivals = Rivals(options, prompt) if options.do_sample and not beams else None
    regrets, rows, totals, log_probability = [], [], [0.0], 0.0
    for step, (token, row) in enumerate(zip(tokens, logits, strict=False)):
        raw = row.log_softmax(0) if options.normalises_first else row
        scores = usable(process(step, raw))
        ambiguous = any_stop and rivals is None and token in options.eos_token_id
        own = {choice: float(scores[choice]) for choice in (options.eos_token_id if ambiguous else [token])}
        regrets.append(_regret(raw, scores, max(own, key=own.__getitem__), partial(process, step), options))
        totals = [totals[0] + score for score in own.values()]
        if with_rows:
            rows.append(_ranked(scores))
        if with_confidence:
            log_probability += float((scores * scale_of(options)).log_softmax(0)[token])
        if rivals:
            allowed = (scores > -math.inf).nonzero()[:, 0]
            rivals.add(allowed.cpu().numpy(), scores[allowed].cpu().numpy(), token)
    replay: dict[str, Any] = {"tokens": tokens, "regrets": regrets, "rows": rows}
    if with_confidence and log_probability > MASKED:
        replay["mean_log_probability"] = round(log_probability / len(tokens), 5)
    if beams:
        replay["totals"] = [round(total, 5) for total in totals if total > MASKED]
    return replay | (rivals.summary() if rivals else {})


def usable(scores: torch.Tensor) -> torch.Tensor:
    """A copy with −inf for all that is masked. A processor may also make NaN or +inf of a masked score."""
    finite = scores.nan_to_num(-math.inf, -math.inf, -math.inf)
    return torch.threshold_(finite, MASKED, -math.inf)


def _ranked(scores: torch.Tensor) -> dict[str, Any]:
    """A row as a trace holds it: its best tokens, and what turns their scores into log-probabilities."""
    values, tokens = scores.topk(min(TOP_TOKENS, len(scores)))
    pairs = zip(tokens.tolist(), values.tolist(), strict=True)
    top = [[token, round(score, 5)] for token, score in pairs if score > -math.inf]
    return {"top": top, "normaliser": round(float(scores.logsumexp(0)), 5) if top else None}


def _regret(raw: torch.Tensor, scores: torch.Tensor, token: int, process: Process, options: Options) -> float | None:
    """How far the token's score is from one that the search could choose. None if no score would do."""
    if scores[token] == -math.inf:
        return _push_to_allow(raw, token, process, options.first_timestamp)
    if options.do_sample:
        return 0.0
    regret, first = _gap_to_last_place(scores, token, options), options.first_timestamp
    if first is not None and token >= first and regret:
        # A little more for the timestamps together, and they would have had no rivals.
        lead_of_text = round(float(scores[:first].max() - scores[first:].logsumexp(0)), 5)
        alone = scores.clone()
        alone[:first] = -math.inf
        regret = min(regret, max(lead_of_text, _gap_to_last_place(alone, token, options)))
    return regret


def _gap_to_last_place(scores: torch.Tensor, token: int, options: Options) -> float:
    contenders, places = scores, options.num_beams
    if places > 1 and token in options.eos_token_id:
        places = options.candidates_needed
    elif places > 1:
        contenders = scores.clone()
        contenders[options.eos_token_id] = -math.inf  # an ended beam takes no live one's place
    last_place = contenders.max() if places == 1 else contenders.topk(min(places, len(scores))).values[-1]
    return round(max(0.0, float(last_place - scores[token])), 5)


def _push_to_allow(raw: torch.Tensor, token: int, process: Process, first_timestamp: int | None) -> float | None:
    """The least error in the logits that would bring a token inside top-k, top-p or any other cut."""
    ahead = (raw >= raw[token]).float()  # of tokens that tie, a cut may keep either
    ahead[token] = 0
    # Typical sampling can also leave a token out for being too likely, so both ways are tried.
    directions = [-ahead, ahead]
    if first_timestamp is not None:  # even the best token loses to timestamps that are likelier together
        directions.append((torch.arange(len(raw), device=raw.device) == token).float())

    def allowed(push: float) -> bool:
        return any(process(raw + push * direction)[token] > MASKED for direction in directions)

    low, high = LEAST_PUSH, 2 * LEAST_PUSH
    while not allowed(high):
        low, high = high, 8 * high
        if low > MOST_PUSH:
            return None
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if allowed(middle) else (middle, high)
    return round(high, 5)
