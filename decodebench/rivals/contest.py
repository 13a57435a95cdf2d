"""The test that every rival is put to.

A *dispute* is a choice that a rival makes otherwise than the declared options do. Rounding would side with the rival
only with a small chance, so each dispute is a bet at those odds. For a sound target the product of a rival's bets has
an expectation of 1 at most, whenever betting stops. The mean over all rivals then reaches 1 / risk with a chance of at
most that risk (Ville's inequality).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..schema import Noise
from ..schema.paths import first_difference
from .choices import Choices

RISK = 1 / 1000  # of a false alarm, for all the rivals of a cell together
LEANING = 1 / 10  # evidence at this risk is too thin to fail on, and too strong to pass
GREEDY_RIVALS, BEAM_RIVALS = 80, 12  # the most that one decode is held against
STRAY = 0.01  # the chance that even the widest choice is lost for some other cause
SURE = 0.9  # the most that a true rival is expected to win
# A rival search wins an item if the target's result goes its way for so many tokens, from where it leaves the declared.
FOLLOWED = 5
SEARCH_IF_TRUE = 0.85
SEARCH_BY_CHANCE, SEARCH_BY_NOISE = 0.15, 0.5  # a tie at the cut can do that, and more often for each logit of noise
LEAST_FIT, FEWEST_WINS = 0.6, 2  # for a rival to be named as the cause of a fault that shows anyway

SCALES = np.geomspace(0.001, 10, 81)  # of logistic noise, in logits
STRAYS = (0.005, 0.02, 0.05, 0.1, 0.2)  # shares of choices that a fault may flip without counting as noise
STILL_FITS = 3  # below the best log-likelihood
SCALE_OF_A_GAP = 0.8  # a logistic scale is 0.55 standard deviations; the rest is a margin


@dataclass(frozen=True)
class Dispute:
    won: bool  # the target chose as the rival does
    token: int | None = None  # the rival's; None for a search
    gap: float = 0.0  # by which the declared options put it behind
    lead: float = 0.0  # by which the rival puts it ahead
    step: int = 0


@dataclass
class Standing:
    """One rival over the items that it was tried on."""

    # By what was at stake. A choice that comes again has the same rounding again, so only the first is a bet.
    disputes: dict[object, Dispute] = field(default_factory=dict)
    wins: int = 0
    losses: int = 0
    declared_error: float = 0.0  # the regret under the declared options, or the shares of results that are not its
    error: float = 0.0  # the same under the rival
    results: int = 0  # of a search
    undisputed: list[np.ndarray] = field(default_factory=list)  # the leads of all other choices

    def add_choices(self, declared: Choices, rival: Choices) -> None:
        ours, theirs = declared.best, rival.best
        disputed = (ours != theirs) & np.isfinite(rival.scores.max(1))
        gaps, leads = declared.regret_of(theirs), rival.regret_of(ours)
        for step in np.flatnonzero(disputed).tolist():
            token = int(theirs[step])
            dispute = Dispute(token == int(declared.tokens[step]), token, float(gaps[step]), float(leads[step]), step)
            self._add((int(ours[step]), token), dispute)
        self.declared_error += float(declared.regrets.sum())
        self.error += float(rival.regrets.sum())
        self.undisputed.append(declared.leads[~disputed])

    def add_result(self, found: list[int], declared: list[int], rival: list[int]) -> None:
        parts_at, with_rival = first_difference(declared, rival), first_difference(found, rival)
        if rival != declared and with_rival >= parts_at:
            self._add(tuple(rival), Dispute(found == rival or with_rival >= parts_at + FOLLOWED))
        self.declared_error += _share_after_parting(found, declared)
        self.error += _share_after_parting(found, rival)
        self.results += 1

    def _add(self, stake: object, dispute: Dispute) -> None:
        self.disputes.setdefault(stake, dispute)
        self.wins, self.losses = self.wins + dispute.won, self.losses + (not dispute.won)

    @property
    def fit(self) -> float:
        """The share of the target's error that it accounts for."""
        return 1 - self.error / self.declared_error if self.declared_error else 0.0

    @property
    def explains(self) -> bool:
        """One token may be won by chance, and a whole result hardly."""
        return self.fit >= LEAST_FIT and self.wins >= (FEWEST_WINS if self.undisputed else 1)

    def log_winnings(self, noise: Noise | None) -> float:
        if not self.wins:
            return -math.inf
        scale = _scale(np.concatenate(self.undisputed), noise) if self.undisputed else 0.0
        return sum(_log_bet(each, scale, noise) for each in self.disputes.values())


def wins_at(risk: float, log_winnings: Iterable[float], rivals: int) -> bool:
    """`rivals` counts those that were not tried too."""
    return bool(np.logaddexp.reduce([-math.inf, *log_winnings]) - math.log(rivals) >= -math.log(risk))


def noise_shown_by(leads: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The likeliest scale of a target's noise, and the widest that still fits, from which close choices flipped."""
    chances = (1 + np.tanh(np.outer(0.5 / SCALES, leads))) / 2
    fits = np.max([np.log(share + (1 - 2 * share) * chances).sum(1) for share in STRAYS], axis=0)
    return float(SCALES[fits.argmax()]), float(SCALES[fits >= fits.max() - STILL_FITS].max())


def _share_after_parting(found: list[int], other: list[int]) -> float:
    return 0.0 if found == other else 1 - first_difference(found, other) / max(len(found), len(other))


def _scale(leads: np.ndarray, noise: Noise | None) -> float:
    """The twin's noise, unless the choices that the rival leaves alone show the target's to be less or more."""
    likeliest, widest = noise_shown_by(leads)
    return widest if noise is None else min(widest, max(likeliest, SCALE_OF_A_GAP * noise.gap))


def _log_bet(dispute: Dispute, scale: float, noise: Noise | None) -> float:
    by_chance = min(SEARCH_BY_CHANCE + SEARCH_BY_NOISE * (noise.gap if noise else 0), SEARCH_IF_TRUE)
    if_true = SEARCH_IF_TRUE
    if dispute.token is not None:
        # Rounded weights may lean one way for good, so a gap counts only beyond one scale.
        by_chance = STRAY + (1 - STRAY) * _logistic(1 - dispute.gap / scale)
        if_true = max(by_chance, min(SURE, _logistic(dispute.lead / scale)))
    return math.log(if_true / by_chance if dispute.won else (1 - if_true) / (1 - by_chance))


def _logistic(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2
