"""Rivals that put the same logits under other rules. A replay's rows are all that they need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..schema import Options
from .choices import Choices
from .table import Rival

PENALTIES = (1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.5)
RECENT = 64  # llama.cpp's penalties look back this many tokens


def rescored(choices: Choices, prompt: Sequence[int | None], options: Options) -> Iterator[tuple[Rival, Choices]]:
    context = _Context(choices, options.searches.penalised(list(prompt)))
    for rival, scores in _rivals(choices, context, options):
        yield rival, replace(choices, scores=scores)


class _Context:
    """Where each step's candidates occurred earlier in the sequence."""

    def __init__(self, choices: Choices, prompt: list[int | None]) -> None:
        self.before, self.sequence = len(prompt), [*prompt, *choices.tokens.tolist()]
        self._ids, places = choices.ids, dict[int | None, list[int]]()
        self.in_prompt, self.in_output = np.zeros(self._ids.shape), np.zeros(self._ids.shape)
        self.distance = np.full(self._ids.shape, np.inf)
        of_prompt = {token: prompt.count(token) for token in np.unique(self._ids).tolist()}
        for place, token in enumerate(self.sequence):
            step = place - self.before
            for at, candidate in enumerate(self._ids[step].tolist() if step >= 0 else ()):
                if earlier := places.get(candidate):
                    self.in_prompt[step, at] = of_prompt[candidate]
                    self.in_output[step, at] = len(earlier) - of_prompt[candidate]
                    self.distance[step, at] = place - earlier[-1]
            places.setdefault(token, []).append(place)

    def repeats_ngram(self, size: int) -> np.ndarray:
        found, seen = np.zeros(self._ids.shape, bool), set[tuple[int | None, ...]]()
        for place in range(size - 1, len(self.sequence)):
            start, step = tuple(self.sequence[place - size + 1 : place]), place - self.before
            if step >= 0:
                found[step] = [(*start, candidate) in seen for candidate in self._ids[step].tolist()]
            seen.add((*start, self.sequence[place]))
        return found


def _rivals(choices: Choices, context: _Context, options: Options) -> Iterator[tuple[Rival, np.ndarray]]:
    """Yields each rival's scores. Simpler rivals come first, since the first of equal fits is reported."""
    declared, scores = options.repetition_penalty, choices.scores
    seen, generated, recent = np.isfinite(context.distance), context.in_output > 0, context.distance <= RECENT
    window = options.searches.penalty_window
    logits = _penalised(scores, 1 / declared, context.distance <= window if window else seen)
    if declared != 1:
        yield Rival("no-penalty"), logits
        yield Rival("penalty-misses-prompt"), _penalised(logits, declared, generated)
        yield Rival("penalty-misses-output"), _penalised(logits, declared, context.in_prompt > 0)
        for size in (RECENT, RECENT // 2, RECENT // 4):
            yield Rival("penalty-window", size), _penalised(logits, declared, context.distance <= size)
        yield Rival("penalty-compounds"), _penalised(logits, declared, context.in_prompt + context.in_output)
        yield Rival("penalty-sign"), np.where(seen, logits / declared, logits)
    sizes = sorted({*PENALTIES, round(declared**2, 2)} - {declared, 1})
    for name, where in (("penalty", seen), ("recent-penalty", recent), ("output-penalty", generated)):
        yield from ((Rival(name, size), _penalised(logits, size, where)) for size in sizes)
    for amount in (0.2, 0.5, 1.0, 1.5):
        yield Rival("presence-penalty", amount), scores - amount * generated
        yield Rival("frequency-penalty", amount), scores - amount * context.in_output
    for size in (2, 3, 4):
        yield Rival("ngram-ban", size), np.where(context.repeats_ngram(size), -np.inf, scores)
    yield Rival("never-stops"), np.where(np.isin(choices.ids, options.eos_token_id), -np.inf, scores)


def _penalised(scores: np.ndarray, penalty: float, times: np.ndarray) -> np.ndarray:
    factor = penalty ** np.minimum(times.astype(float), 50)
    return np.where(scores < 0, scores * factor, scores / factor)
