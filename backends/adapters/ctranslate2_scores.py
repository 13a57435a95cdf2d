"""Records the scores that CTranslate2 returns from a greedy search. They do not show single processors."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..decoder.options import Options
from ..recorder import Recorder


def shows_scores(generate: Any, options: Options) -> bool:
    """Whether its scores can be checked. Sampled ones precede the warpers, and a penalty needs the raw scores too."""
    plain = options.num_beams == 1 and not options.do_sample and options.repetition_penalty == 1
    return plain and "return_logits_vocab" in generate.__doc__


def record(recorder: Recorder, prompt: list[int], tokens: list[int], logits: list[Any]) -> None:
    for step, row in enumerate(logits[: len(tokens)]):
        scores = np.array(row, np.float32).reshape(1, -1)
        recorder.end(recorder.begin(np.array([prompt + tokens[:step]]), scores))
