"""The decoding loop."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from ..clock import Clock
from ..recorder import Recorder
from .confidence import Confidence
from .options import Options
from .processors import processors_for
from .scores import normalise
from .search import Beams, Hypothesis, Paths


class Inference(Protocol):
    """A model with its cache. Both methods return the next token's logits, in an array that the loop may change."""

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """[items, width] left-padded prompts and their mask → [items, vocabulary]."""

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Row r continues row parents[r] of the last call with tokens[r] → [rows, vocabulary].

        Each item has the same number of consecutive rows, and a row's parent belongs to the same item.
        """


def decode(
    inference: Inference,
    ids: np.ndarray,
    mask: np.ndarray,
    options: Options,
    seed: int = 0,
    recorder: Recorder | None = None,
    clock: Clock | None = None,
    with_confidence: bool = False,
) -> list[list[Hypothesis]]:
    kind = Beams if options.num_beams > 1 else Paths
    searches = [kind(options.after_prompt(int(own.sum())), np.random.default_rng(seed)) for own in mask]
    rows, processors = searches[0].rows, processors_for(options)
    origins = np.repeat(np.arange(len(ids)), rows)  # for each row, its index in the last call's logits
    scores = inference.start(ids, mask)[origins]
    contexts = [options.searches.penalised(ids[item][mask[item] > 0].tolist()) for item in origins]
    confidences = [Confidence(options) for _ in ids] if with_confidence else []
    ids, width = ids[origins], ids.shape[1]
    for step in range(options.max_new_tokens):
        if clock:
            clock.step()
        if options.normalises_first:
            normalise(scores)
        if recorder:
            scores = recorder.begin(ids, scores)
        for name, process in processors:
            process(options, contexts, step, scores)
            if recorder:
                recorder.stage(name, scores)
        if options.normalises_last:
            normalise(scores)
        if recorder:
            scores = recorder.end(scores)
        for item, confidence in enumerate(confidences):
            confidence.note(ids[item * rows :][:rows, width:].tolist(), scores[item * rows :][:rows])
        choices = [search.advance(scores[item * rows :][:rows], step) for item, search in enumerate(searches)]
        if recorder and kind is Beams:
            recorder.kept(np.stack([search.kept for search in searches if isinstance(search, Beams)]))
        if all(search.done for search in searches) or step + 1 == options.max_new_tokens:
            break
        parents = np.array([item * rows + parent for item, (own, _) in enumerate(choices) for parent in own])
        tokens = np.array([token for _, own in choices for token in own])
        contexts = [[*contexts[parent], token] for parent, token in zip(parents, tokens.tolist(), strict=True)]
        ids = np.column_stack([ids[parents], tokens])
        scores = inference.step(tokens, origins[parents])
        origins = np.arange(len(tokens))
    results = [search.results() for search in searches]
    for own, confidence in zip(results, confidences, strict=False):
        own[:] = [replace(each, mean_log_probability=confidence.mean(each.tokens, each.total)) for each in own]
    return results
