"""Which tokens the options ban, force or penalise after a given context. `step` counts generated tokens from 0."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .options import Options


def penalised(scores: np.ndarray, penalty: float) -> np.ndarray:
    return np.where(scores < 0, scores * np.float32(penalty), scores / np.float32(penalty))


def repeated_ngram_tokens(options: Options, context: list[int], step: int) -> Sequence[int]:
    size = options.no_repeat_ngram_size
    if not size or len(context) < size:
        return ()
    tail = context[len(context) - size + 1 :]
    return [context[end] for end in range(size - 1, len(context)) if context[end - size + 1 : end] == tail]


def bad_word_tokens(options: Options, context: list[int], step: int) -> Sequence[int]:
    """The tokens that would complete a bad word. As in transformers, a lone EOS id is never a bad word."""
    return [
        word[-1]
        for word in options.bad_words_ids
        if (context[1 - len(word) :] == word[:-1] if len(word) > 1 else word[0] not in options.eos_token_id)
    ]


def early_eos_tokens(options: Options, context: list[int], step: int) -> Sequence[int]:
    return options.eos_token_id if step < options.min_new_tokens else ()


def suppressed_tokens(options: Options, context: list[int], step: int) -> Sequence[int]:
    return options.suppress_tokens


def begin_suppressed_tokens(options: Options, context: list[int], step: int) -> Sequence[int]:
    after_forced_bos = options.forced_bos_token_id is not None and len(context) - step == 1
    return options.begin_suppress_tokens if step == int(after_forced_bos) else ()


def banned_tokens(options: Options, context: list[int], step: int) -> list[int]:
    rules = (repeated_ngram_tokens, bad_word_tokens, early_eos_tokens, suppressed_tokens, begin_suppressed_tokens)
    return sorted({token for rule in rules for token in rule(options, context, step)})


def forced_tokens(options: Options, step: int, length: int) -> list[int]:
    """The only tokens allowed at this step, if any are forced."""
    if options.forced_eos_token_id and step == options.max_new_tokens - 1:
        return options.forced_eos_token_id
    if options.forced_bos_token_id is not None and length == 1:
        return [options.forced_bos_token_id]
    return []
