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
from .choices import Choices
from .searching import Result, payout, share_after_parting

FALSE_ALARMS = 1 / 1000  # the false-alarm risk of each statistical check on a cell; all rivals are one check
LEANING = 1 / 10  # evidence at this risk is too thin to fail on, and too strong to pass
GREEDY_RIVALS, BEAM_RIVALS = 80, 12  # the most that one decode is compared with
STRAY = 0.01  # the chance that even the widest choice is lost for some other cause
SURE = 0.9  # the most that a true rival is expected to win
USUAL_GAIN = 0.5  # the logarithm of what a true rival search wins on an item, at the least
LEAST_FIT, FEWEST_WINS = 0.6, 2  # for a rival to be named as the cause of a fault that shows anyway

SCALES = np.geomspace(0.001, 10, 81)  # candidate scales of logistic noise, in logits
STRAYS = (0.005, 0.02, 0.05, 0.1, 0.2)  # shares of choices that a fault may flip without counting as noise
STILL_FITS = 3  # a scale still fits within this much of the best log-likelihood
SCALE_OF_A_GAP = 0.8  # a logistic scale is 0.55 standard deviations; the rest is a margin


@dataclass(frozen=True)
class Dispute:
    won: bool  # the target chose as the rival does
    token: int | None = None  # the rival's; None for a search
    gap: float = 0.0  # how far the declared options put it behind
    lead: float = 0.0  # how far the rival puts it ahead
    payout: float = 1.0  # of a search, whose odds come from its runs


@dataclass
class Standing:
    """One rival's record over the items that it was tried on."""

    # Keyed by the two alternatives. A repeated choice has the same rounding, so only the first counts as a bet.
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
            dispute = Dispute(token == int(declared.tokens[step]), token, float(gaps[step]), float(leads[step]))
            self._add((int(ours[step]), token), dispute)
        self.declared_error += float(declared.regrets.sum())
        self.error += float(rival.regrets.sum())
        self.undisputed.append(declared.leads[~disputed])

    def add_result(self, found: Result, declared: Sequence[Result], rival: Sequence[Result]) -> None:
        """Scores one search result, given the runs of the declared search and of the rival's."""
        if rival != declared:
            paid = payout(found, declared, rival)
            self._add((tuple(declared[0]), tuple(rival[0])), Dispute(paid > 1, payout=paid))
        self.declared_error += min(share_after_parting(found, each) for each in declared)
        self.error += min(share_after_parting(found, each) for each in rival)
        self.results += 1

    def _add(self, stake: object, dispute: Dispute) -> None:
        self.disputes.setdefault(stake, dispute)
        self.wins, self.losses = self.wins + dispute.won, self.losses + (not dispute.won)

    @property
    def fit(self) -> float:
        """The share of the target's error that the rival accounts for."""
        return 1 - self.error / self.declared_error if self.declared_error else 0.0

    @property
    def explains(self) -> bool:
        """Whether it fits well and has won enough. One token may be won by chance, but hardly a whole result."""
        return self.fit >= LEAST_FIT and self.wins >= (FEWEST_WINS if self.undisputed else 1)

    def log_winnings(self, noise: Noise | None) -> float:
        if not self.undisputed:
            return sum(math.log(each.payout) for each in self.disputes.values())
        if not self.wins:
            return -math.inf
        scale = _scale(np.concatenate(self.undisputed), noise)
        return sum(_log_bet(each, scale) for each in self.disputes.values())

    @property
    def gains_like_a_true_search(self) -> bool:
        """Whether it gains as fast as a true rival search would, which is all that a few items can show."""
        return bool(self.results) and self.log_winnings(None) >= max(1, USUAL_GAIN * self.results)


def wins_at(risk: float, log_winnings: Iterable[float], rivals: int) -> bool:
    """Whether the mean winnings reach 1 / risk. `rivals` includes those that were not tried."""
    return bool(np.logaddexp.reduce([-math.inf, *log_winnings]) - math.log(rivals) >= -math.log(risk))


def noise_shown_by(leads: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The likeliest scale of a target's noise, and the widest that still fits, from which close choices flipped."""
    chances = (1 + np.tanh(np.outer(0.5 / SCALES, leads))) / 2
    fits = np.max([np.log(share + (1 - 2 * share) * chances).sum(1) for share in STRAYS], axis=0)
    return float(SCALES[fits.argmax()]), float(SCALES[fits >= fits.max() - STILL_FITS].max())


def _scale(leads: np.ndarray, noise: Noise | None) -> float:
    """The noise scale for bets: the twin's, unless the undisputed choices show the target's to be less or more."""
    likeliest, widest = noise_shown_by(leads)
    return widest if noise is None else min(widest, max(likeliest, SCALE_OF_A_GAP * noise.gap))


def _log_bet(dispute: Dispute, scale: float) -> float:
    # Rounded weights may have a constant bias, so a gap counts only beyond one scale.
    by_chance = STRAY + (1 - STRAY) * _logistic(1 - dispute.gap / scale)
    if_true = max(by_chance, min(SURE, _logistic(dispute.lead / scale)))
    return math.log(if_true / by_chance if dispute.won else (1 - if_true) / (1 - by_chance))


def _logistic(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2
