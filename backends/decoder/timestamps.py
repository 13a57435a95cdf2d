"""Whisper's rules for timestamps. Speech comes as <start> text <end>, and times never go back."""

from __future__ import annotations

import numpy as np

from .options import Options
from .scores import log_sum


def apply_rules(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    first = options.first_timestamp
    assert first is not None
    for row, context in zip(scores, contexts, strict=True):
        row[first - 1] = -np.inf  # <|notimestamps|>
        if step == 0:
            _open_the_window(options, first, row)
        else:
            _keep_pairs_in_order(options, first, context[-step:], row)
        if lead_of_text(row, first) < 0:
            row[:first] = -np.inf


def lead_of_text(row: np.ndarray, first: int) -> float:
    """The best non-timestamp score minus that of all timestamps together, since nearby times split one choice."""
    return float(row[:first].max()) - log_sum(row[first:])


def _open_the_window(options: Options, first: int, row: np.ndarray) -> None:
    if not options.searches.loose_timestamps:
        row[:first] = -np.inf
    if options.max_initial_timestamp_index is not None:
        row[first + options.max_initial_timestamp_index + 1 :] = -np.inf


def _keep_pairs_in_order(options: Options, first: int, generated: list[int], row: np.ndarray) -> None:
    latest = next((token for token in reversed(generated) if token >= first), first - 1)
    if generated[-1] < first:  # within speech, which must end later than it began
        row[first : latest if options.searches.loose_timestamps else latest + 1] = -np.inf
    elif len(generated) > 1 and generated[-2] < first:  # speech has ended, and the next may start at once
        row[: min(options.eos_token_id, default=first)] = -np.inf
        row[first:latest] = -np.inf
    else:
        row[first:] = -np.inf
