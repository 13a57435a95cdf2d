"""When a greedy loop's tokens are put down to sampling."""

import numpy as np

from decodebench.rivals.choices import Choices
from decodebench.rivals.drawing import as_sampled


def drawn(ids):
    """Each step's tokens are a logit apart, and one of them is drawn at a temperature of 0.5."""
    scores = np.tile(-np.arange(ids.shape[1], dtype=float), (len(ids), 1))
    places = (scores / 0.5 + np.random.default_rng(0).gumbel(size=scores.shape)).argmax(1)
    return Choices(ids[np.arange(len(ids)), places], ids, scores)


def test_passing_over_many_tokens_is_sampling_and_over_one_is_not():
    assert as_sampled([drawn(np.arange(800).reshape(200, 4))]).size == 0.5
    assert as_sampled([drawn(np.tile(np.arange(4), (200, 1)))]) is None
