"""Reads the scores in a result of PyTorch's generate(), as its caller would."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from ..request import Output


def with_scores(outputs: list[Output], result: Any, asked: list[str], loop_rows: int, first_step: int) -> list[Output]:
    """Adds each token's score. `first_step` is the first generated token's; old releases step through the prefix."""
    if "segments" in result:
        return outputs  # Whisper returns scores for each window, which do not form one trace
    steps, origins = result.get("scores"), result.get("beam_indices")
    if not steps:
        return [replace(output, scores_asked=asked) for output in outputs]
    # Beam search returns every row's scores, with `beam_indices` for each result. Whisper selects the rows itself.
    by_origin = origins is not None and len(steps[0]) == loop_rows

    def along(number: int, tokens: list[int]) -> list[float | None]:
        rows = origins[number].tolist() if by_origin else [number] * len(steps)
        places = zip(steps[first_step:], rows[first_step:], tokens, strict=False)
        return [_score(scores, row, token) for scores, row, token in places]

    count = len(outputs[0].sequences)
    return [
        replace(
            output,
            scores_asked=asked,
            token_scores=[along(item * count + at, tokens) for at, tokens in enumerate(output.sequences)],
        )
        for item, output in enumerate(outputs)
    ]


def _score(scores: Any, row: int, token: int) -> float | None:
    if not (0 <= row < len(scores) and 0 <= token < scores.shape[-1]):
        return None
    score = float(scores[row, token])
    return round(score, 5) if math.isfinite(score) else None
