"""Does the harness colour what it measures? A worker's time beside a bare loop's, on the same runtime and file."""

from functools import partial
from time import monotonic

from .cells import Cells, Figures
from .pairs import Outcome, side_by_side

SHORT = "opt-short"  # fixed costs weigh most in a short decode, and the machine changes least during it
WITHIN = 0.02
FEWEST_PAIRS, ROUNDS, BUDGET_S = 8, 4, 420
LOOPS = {"onnxruntime": "bare_onnxruntime", "torch-cpu": "bare_torch"}


def measure(cells: Cells) -> Figures:
    for target, loop in LOOPS.items():
        launch, _ = cells.launch(SHORT, target)
        enough = partial(_is_precise, monotonic() + BUDGET_S)
        outcome = side_by_side(
            cells, SHORT, target, loop, launch.environment, launch.settings["folder"], ROUNDS, enough
        )
        met = outcome.equal_tokens and all(abs(end - 1) <= WITHIN for end in outcome.interval)
        yield f"{target}, ours to a bare loop: {outcome}", met


def _is_precise(deadline: float, outcome: Outcome) -> bool:
    """By the interval's width alone: stopping as soon as it fits the goal would favour us."""
    low, high = outcome.interval
    return len(outcome.logs) >= FEWEST_PAIRS and (high - low <= WITHIN or monotonic() > deadline)
