"""What the reference makes of tokens that another decoder chose, from its logits along them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .decoder.confidence import scale_of
from .decoder.options import Options
from .decoder.scores import log_softmax, log_sum
from .decoder.timestamps import lead_of_text
from .recorder import ranked
from .rivals import Rivals

Process = Callable[[np.ndarray], np.ndarray]  # one step's logits processors
MASKED = -1e8
LEAST_PUSH, MOST_PUSH, HALVINGS = 1e-5, 32.0, 9


def describe(
    tokens: list[int],
    logits: np.ndarray,
    process: Callable[[int, np.ndarray], np.ndarray],
    options: Options,
    prompt: list[int],
    with_rows: bool,
    with_confidence: bool = False,
) -> dict[str, Any]:
    """The fields of a stored Replay. `logits` has a row for each token, and `process` takes the step first."""
    beams = options.num_beams > 1
    rivals = Rivals(options, prompt, logits.shape[1]) if options.do_sample and not beams else None
    regrets, rows, totals, log_probability = [], [], [0.0], 0.0
    for step, token in enumerate(tokens):
        raw = log_softmax(logits[step]) if options.normalises_first else logits[step]
        scores = _usable(process(step, raw))
        # Some releases return the first EOS id, whichever one ended the beam.
        ambiguous = rivals is None and token in options.eos_token_id
        choices = options.eos_token_id if ambiguous else [token]
        regrets.append(_regret(raw, scores, max(choices, key=scores.__getitem__), partial(process, step), options))
        totals = [totals[0] + float(scores[choice]) for choice in choices]
        if with_rows:
            rows.append(ranked(scores))
        if with_confidence:
            unscaled = scores * np.float32(scale_of(options))
            log_probability += float(unscaled[token]) - log_sum(unscaled)
        if rivals:
            rivals.add(scores, token)
    replay: dict[str, Any] = {"tokens": tokens, "regrets": regrets, "rows": rows}
    if with_confidence and log_probability > MASKED:
        replay["mean_log_probability"] = round(log_probability / len(tokens), 5)
    if beams:
        replay["totals"] = [round(total, 5) for total in totals if total > MASKED]
    return replay | (rivals.summary() if rivals else {})


def _usable(scores: np.ndarray) -> np.ndarray:
    """A processor may make +inf of a masked score, which is no score to hold anything against."""
    return np.where((scores > MASKED) & (scores < np.inf), scores, -np.inf)


def _regret(raw: np.ndarray, scores: np.ndarray, token: int, process: Process, options: Options) -> float | None:
    """How far the token's score is from one that the search could choose. None if no score would do."""
    if scores[token] == -np.inf:
        return _push_to_allow(raw, token, process, options.first_timestamp)
    if options.do_sample:
        return 0.0
    regret, first = _gap_to_last_place(scores, token, options), options.first_timestamp
    if first is not None and token >= first and regret:
        # A little more for the timestamps together, and they would have had no rivals.
        alone = np.where(np.arange(len(scores)) < first, -np.inf, scores)
        regret = min(regret, max(round(lead_of_text(scores, first), 5), _gap_to_last_place(alone, token, options)))
    return regret


def _gap_to_last_place(scores: np.ndarray, token: int, options: Options) -> float:
    contenders, places = scores.copy(), options.num_beams
    if places > 1 and token in options.eos_token_id:
        places = options.candidates_needed
    elif places > 1:
        contenders[options.eos_token_id] = -np.inf  # an ended beam takes no live one's place
    last_place = np.partition(contenders, -min(places, len(scores)))[-min(places, len(scores))]
    return round(max(0.0, float(last_place - scores[token])), 5)


def _push_to_allow(raw: np.ndarray, token: int, process: Process, first_timestamp: int | None) -> float | None:
    """The least error in the logits that would bring a token inside top-k, top-p or any other cut."""
    ahead = (raw > raw[token]).astype(np.float32)
    # Typical sampling can also leave a token out for being too likely, so both ways are tried.
    directions = [-ahead, ahead]
    if first_timestamp is not None:  # even the best token loses to timestamps that are likelier together
        directions.append((np.arange(len(raw)) == token).astype(np.float32))

    def allowed(push: float) -> bool:
        return any(process(raw + np.float32(push) * direction)[token] > MASKED for direction in directions)

    low, high = LEAST_PUSH, 2 * LEAST_PUSH
    while not allowed(high):
        low, high = high, 8 * high
        if low > MOST_PUSH:
            return None
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if allowed(middle) else (middle, high)
    return round(high, 5)
