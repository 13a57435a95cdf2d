"""The scores that CTranslate2 can return of a greedy search, which show nothing of its processors but their result."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..decoder.options import Options
from ..recorder import Recorder


def shows_scores(generate: Any, options: Options) -> bool:
    """A sampler's come before its temperature and cuts, and checking a penalty takes the scores before it too."""
    plain = options.num_beams == 1 and not options.do_sample and options.repetition_penalty == 1
    return plain and "return_logits_vocab" in generate.__doc__


def record(recorder: Recorder, prompt: list[int], tokens: list[int], logits: list[Any]) -> None:
    for step, row in enumerate(logits[: len(tokens)]):
        scores = np.array(row, np.float32).reshape(1, -1)
        recorder.end(recorder.begin(np.array([prompt + tokens[:step]]), scores))
