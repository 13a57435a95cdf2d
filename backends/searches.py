"""Many searches from one prompt at once: under several sets of options, and each several times with noise.

They mostly go the same ways, so the model scores each distinct path only once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .decoder.loop import Inference
from .decoder.options import Options
from .decoder.scores import top_indices
from .decoder.search import Beams

Tokens = tuple[int, ...]
Process = Callable[[Tokens, np.ndarray], np.ndarray]  # from a path and its logits to its scores

RUNS = 24  # of each search, where there is noise
SPARE_TOKENS = 4  # of a row, that noise may lift among the candidates
LEAST_NOISE, MOST_NOISE = 0.5, 1.5  # times the measured noise, which is only an estimate


@dataclass(frozen=True)
class Story:
    options: Options
    process: Process  # stories with equal ones share their scores


def run_searches(
    model: Inference, prompt: list[int], stories: Sequence[Story], noise: float
) -> list[list[list[Tokens]]]:
    """For each story and each run, its results, best first. The first run has no noise.

    `noise` is the error in the gap between two tokens' logits. A run has the same errors under every story.
    """
    scales = noise / 2**0.5 * np.append(0, np.linspace(LEAST_NOISE, MOST_NOISE, RUNS - 1)) if noise else np.zeros(1)
    random = np.random.default_rng(0)
    searches = [[Beams(_as_beams(each.options, len(prompt)), random) for _ in scales] for each in stories]
    width = max(each.options.candidates_needed for each in stories) + SPARE_TOKENS
    paths: dict[Tokens, int] = {(): 0}
    logits = model.start(np.array([prompt]), np.ones((1, len(prompt)), int))
    width = min(width, logits.shape[1])
    for step in range(stories[0].options.max_new_tokens):
        errors = random.standard_normal((len(scales), len(paths), width), np.float32) * scales[:, None, None]
        best: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}
        for story, runs in zip(stories, searches, strict=True):
            if story.process not in best:
                best[story.process] = _best_tokens(story.process, paths, logits, width)
            _advance(runs, step, paths, *best[story.process], errors, story.options.num_beams > 1)
        live = (path for runs in searches for each in runs if not each.done for path in each.live if path)
        following = list(dict.fromkeys(live))
        if not following or step + 1 == stories[0].options.max_new_tokens:
            break
        logits = model.step(
            np.array([each[-1] for each in following]), np.array([paths[each[:-1]] for each in following])
        )
        paths = {path: row for row, path in enumerate(following)}
    return [[[tuple(found.tokens) for found in each.results()] for each in runs] for runs in searches]


def _as_beams(options: Options, prompt_length: int) -> Options:
    """Greedy search is one beam that stops at its first end."""
    return (
        options.after_prompt(prompt_length)
        if options.num_beams > 1
        else replace(options, dialect=None, early_stopping=True)
    )


def _best_tokens(
    process: Process, paths: dict[Tokens, int], logits: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their ids and scores, each [paths, width]."""
    ids, scores = np.zeros((len(paths), width), int), np.zeros((len(paths), width), np.float32)
    for path, row in paths.items():
        processed = process(path, logits[row])
        ids[row] = top_indices(processed, width)
        scores[row] = processed[ids[row]]
    return ids, scores


def _advance(
    runs: list[Beams],
    step: int,
    paths: dict[Tokens, int],
    ids: np.ndarray,
    scores: np.ndarray,
    errors: np.ndarray,
    are_normalised: bool,
) -> None:
    if are_normalised:  # an error in a token that is all but certain leaves its log-probability alone
        errors = errors - (errors * np.exp(np.minimum(scores, 0))).sum(-1, keepdims=True)
    for search, noisy in zip(runs, scores + errors, strict=True):
        if not search.done:
            rows = [0 if path is None else paths[path] for path in search.live]
            search.advance(noisy[rows], step, ids[rows])
