"""Logits processors, in the order that transformers applies them. Each edits [rows, vocabulary] scores in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from . import rules, timestamps
from .options import Options
from .scores import log_softmax, normalise

Processor = Callable[[Options, list[list[int]], int, np.ndarray], None]
Rule = Callable[[Options, list[int], int], Sequence[int]]


def processors_for(options: Options) -> list[tuple[str, Processor]]:
    sampled, dialect = options.do_sample, options.searches
    warms = sampled and options.temperature != 1.0
    every: list[tuple[object, str, Processor]] = [
        (options.repetition_penalty != 1.0, "repetition_penalty", _penalise),
        (dialect.presence_penalty or dialect.frequency_penalty, "presence and frequency", _subtract_for_repeats),
        (options.no_repeat_ngram_size, "no_repeat_ngram_size", partial(_ban, rules.repeated_ngram_tokens)),
        (options.bad_words_ids, "bad_words_ids", partial(_ban, rules.bad_word_tokens)),
        (options.min_new_tokens, "min_new_tokens", partial(_ban, rules.early_eos_tokens)),
        (options.forced_bos_token_id is not None or options.forced_eos_token_id, "forced tokens", _force),
        (options.suppress_tokens, "suppress_tokens", partial(_ban, rules.suppressed_tokens)),
        (options.begin_suppress_tokens, "begin_suppress_tokens", partial(_ban, rules.begin_suppressed_tokens)),
        (options.first_timestamp is not None, "timestamps", timestamps.apply_rules),
        (warms and not dialect.temperature_last, "temperature", _temperature),
        (sampled and dialect.min_p and dialect.min_p_first, "min_p", _min_p),
        (sampled and options.top_k, "top_k", _top_k),
        (sampled and options.top_p < 1.0, "top_p", _top_p),
        (sampled and dialect.min_p and not dialect.min_p_first, "min_p", _min_p),
        (warms and dialect.temperature_last, "temperature", _temperature),
        (options.renormalize_logits, "renormalize_logits", _renormalise),
    ]
    return [(name, processor) for active, name, processor in every if active]


def _penalise(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    for row, context in zip(scores, contexts, strict=True):
        seen = context[-options.searches.penalty_window :]
        row[seen] = rules.penalised(row[seen], options.repetition_penalty)


def _subtract_for_repeats(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    dialect = options.searches
    for row, context in zip(scores, contexts, strict=True):
        seen = context[max(0, len(context) - (dialect.penalty_window or step)) :]
        tokens, counts = np.unique(np.array(seen, int), return_counts=True)
        row[tokens] -= dialect.presence_penalty + dialect.frequency_penalty * counts


def _ban(rule: Rule, options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    for row, context in zip(scores, contexts, strict=True):
        row[[token for token in rule(options, context, step) if token < len(row)]] = -np.inf


def _force(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    for row, context in zip(scores, contexts, strict=True):
        if tokens := rules.forced_tokens(options, step, len(context)):
            row[:] = -np.inf
            row[tokens] = 0.0


def _temperature(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    scores /= np.float32(options.temperature)


def _fewest_kept(options: Options) -> int:
    """The fewest tokens that top-k and top-p keep, so that a sampled beam can go on even if EOS ids rank first."""
    return max(2, len(options.eos_token_id) + 1) if options.num_beams > 1 else 1


def _top_k(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    count = min(max(options.top_k, _fewest_kept(options)), scores.shape[1])
    scores[scores < np.partition(scores, -count)[:, -count, None]] = -np.inf


def _top_p(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    for row in scores:
        ascending = np.argsort(row)[: -_fewest_kept(options)]
        tail = np.exp(log_softmax(row))[ascending].cumsum() <= 1 - options.top_p
        row[ascending[tail]] = -np.inf


def _min_p(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    scores[scores < scores.max(1, keepdims=True) + np.log(options.searches.min_p)] = -np.inf


def _renormalise(options: Options, contexts: list[list[int]], step: int, scores: np.ndarray) -> None:
    normalise(scores)
