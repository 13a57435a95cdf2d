"""A greedy decode's choices, with the scores that each was made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..schema import Row
from ..schema.traces import FULL_ROW

BANNED = 20.0  # the regret that a token counts for if no score would allow it, and the most that any does


@dataclass(frozen=True)
class Choices:
    """Each step's candidates: its top tokens, and then the chosen one, or −1 if that is already among them."""

    tokens: np.ndarray  # [steps]
    ids: np.ndarray  # [steps, candidates]
    scores: np.ndarray  # the same; −inf where there is none

    @classmethod
    def of(cls, tokens: Sequence[int], rows: Sequence[Row], regrets: Sequence[float | None] = ()) -> "Choices":
        """Builds it from each step's row. `regrets` give the score of a token that its row does not list."""
        ids = np.full((len(tokens), FULL_ROW + 1), -1)
        scores = np.full(ids.shape, -np.inf)
        for step, (token, row) in enumerate(zip(tokens, rows, strict=True)):
            if row.top:
                ids[step, : len(row.top)], scores[step, : len(row.top)] = zip(*row.top, strict=True)
            if token not in ids[step]:
                regret = regrets[step] if regrets else None
                ids[step, -1], scores[step, -1] = token, -np.inf if regret is None else scores[step, 0] - regret
        return cls(np.array(tokens), ids, scores)

    @property
    def best(self) -> np.ndarray:
        return np.take_along_axis(self.ids, self.scores.argmax(1)[:, None], 1)[:, 0]

    def regret_of(self, tokens: np.ndarray) -> np.ndarray:
        """The regret of one token at each step. A token that a row does not list counts as the row's last."""
        listed = self.ids == tokens[:, None]
        lowest = np.where(np.isfinite(self.scores), self.scores, np.inf).min(1)
        own = np.where(listed.any(1), np.where(listed, self.scores, -np.inf).max(1), lowest)
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nan_to_num(self.scores.max(1) - own, nan=0).clip(0, BANNED))

    @property
    def regrets(self) -> np.ndarray:
        return self.regret_of(self.tokens)

    @property
    def leads(self) -> np.ndarray:
        """By how much each chosen token is ahead of the best other one. Negative where it is behind."""
        chosen = self.ids == self.tokens[:, None]
        others = np.where(chosen, -np.inf, self.scores).max(1)
        with np.errstate(invalid="ignore"):
            leads = np.where(chosen, self.scores, -np.inf).max(1) - others
        return np.asarray(np.nan_to_num(leads, nan=BANNED).clip(-BANNED, BANNED))
