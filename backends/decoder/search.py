"""How one item's next tokens are chosen: independent paths (greedy or sampled), or beam search.

A search owns a fixed number of rows. `advance` takes their scores, [rows, vocabulary], which it may overwrite, and
returns for each row of the next step the row that it continues and its token.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .options import Options
from .scores import draw, top_indices


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]
    score: float | None = None
    total: float = 0.0  # the sum of its tokens' scores
    mean_log_probability: float | None = None  # where it was asked for


class Paths:
    def __init__(self, options: Options, random: np.random.Generator) -> None:
        self._options, self._random = options, random
        self.rows = options.num_return_sequences
        self._paths: list[list[int]] = [[] for _ in range(self.rows)]
        self._totals = [0.0] * self.rows
        self._ended = [False] * self.rows
        self.done = False

    def advance(self, scores: np.ndarray, step: int) -> tuple[list[int], list[int]]:
        tokens = [self._options.pad_token_id] * self.rows
        for row, path in enumerate(self._paths):
            if not self._ended[row]:
                choice = draw(scores[row], 1, self._random)[0] if self._options.do_sample else scores[row].argmax()
                tokens[row] = int(choice)
                path.append(tokens[row])
                self._totals[row] += float(scores[row, choice])
                self._ended[row] = tokens[row] in self._options.eos_token_id
        self.done = all(self._ended)
        return list(range(self.rows)), tokens

    def results(self) -> list[Hypothesis]:
        return [Hypothesis(path, total=total) for path, total in zip(self._paths, self._totals, strict=True)]


class Beams:
    def __init__(self, options: Options, random: np.random.Generator) -> None:
        self._options, self._random = options, random
        self.rows = options.num_beams
        self._paths: list[list[int]] = [[] for _ in range(self.rows)]
        self._totals = np.full(self.rows, -np.inf, np.float32)
        self._totals[0] = 0.0  # the rows start as copies, so only one may branch
        self._finished: list[tuple[float, list[int]]] = []
        self._ended = 0  # how many have finished, including those since dropped
        self.kept = np.zeros(0, np.int64)  # the last step's candidates, as indices into rows × vocabulary
        self.done = False

    @property
    def live(self) -> list[tuple[int, ...] | None]:
        """Each row's tokens so far, or None if the row has no live beam."""
        return [tuple(path) if total > -np.inf else None for path, total in zip(self._paths, self._totals, strict=True)]

    def advance(self, scores: np.ndarray, step: int, ids: np.ndarray | None = None) -> tuple[list[int], list[int]]:
        """With `ids`, column j of row r scores the token ids[r, j], and not the token j."""
        options = self._options
        if self.done:
            return list(range(self.rows)), [options.pad_token_id] * self.rows
        totals = np.add(scores, self._totals[:, None], out=scores).ravel()
        self.kept = self._candidates(totals)
        live: list[tuple[int, int, float]] = []
        is_last, dialect = step + 1 == options.max_new_tokens, options.searches
        through_prompt = dialect.searches_through_prompt and dialect.counted_prompt
        for rank, flat in enumerate(self.kept.tolist()):
            (parent, token), total = divmod(flat, scores.shape[1]), float(totals[flat])
            token = token if ids is None else int(ids[parent, token])
            if total == -np.inf:
                break
            if step == 0 and rank > 0 and through_prompt and token in options.eos_token_id:
                live += [] if is_last else [(parent, options.pad_token_id, -np.inf)]  # it still takes up a beam
            elif token not in options.eos_token_id and (dialect.every_eos_ends or dialect.early_scorer or not is_last):
                live.append((parent, token, total))
            elif (len(live) if dialect.every_eos_ends else rank) < self.rows:
                self._finish(parent, token, total)
        if dialect.early_scorer:
            self._keep_the_best()
            self.done = not live or self._cannot_improve(float(totals[self.kept[0]]), step + dialect.counted_prompt)
        for each in live if is_last and not self.done else ():
            self._finish(*each)
        self._keep_the_best()
        if not dialect.early_scorer:
            self.done = not live or self._cannot_improve(live[0][2], step + 1)
        live = (live + [(0, options.pad_token_id, -np.inf)] * self.rows)[: self.rows]
        self._paths = [[*self._paths[parent], token] for parent, token, _ in live]
        self._totals = np.array([total for _, _, total in live], np.float32)
        return [parent for parent, _, _ in live], [token for _, token, _ in live]

    def _finish(self, parent: int, token: int, total: float) -> None:
        if not (self._options.searches.every_eos_ends and len(self._finished) == self.rows):
            tokens, self._ended = [*self._paths[parent], token], self._ended + 1
            self._finished.append((total / self._options.length_divisor(tokens), tokens))

    def _keep_the_best(self) -> None:
        self._finished = sorted(self._finished, key=lambda finished: -finished[0])[: self.rows]

    def _candidates(self, totals: np.ndarray) -> np.ndarray:
        if not self._options.do_sample:
            return top_indices(totals, self._options.candidates_needed)
        drawn = draw(totals, self._options.candidates_needed, self._random)
        return drawn[np.argsort(-totals[drawn], kind="stable")]

    def _cannot_improve(self, best_total: float, length: int) -> bool:
        options = self._options
        if self._ended < int(self.rows * options.searches.patience + 0.5):
            return False
        if options.early_stopping is True:
            return True
        if options.early_stopping == "never" and options.length_penalty > 0:
            length = options.max_new_tokens
        return bool(best_total / length**options.length_penalty <= self._finished[-1][0])

    def results(self) -> list[Hypothesis]:
        best = self._finished[: self._options.num_return_sequences]
        return [Hypothesis(tokens, score, score * self._options.length_divisor(tokens)) for score, tokens in best]
