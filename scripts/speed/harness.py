"""Does the harness colour what it measures? A worker's time beside a bare loop's, on the same runtime and file."""

from .cells import SHORT, Cells, Figures
from .pairs import Outcome, side_by_side

WITHIN = 0.02
FEWEST_PAIRS, MOST_PAIRS, ROUNDS = 8, 40, 4
LOOPS = {"onnxruntime": "bare_onnxruntime", "torch-cpu": "bare_torch"}


def measure(cells: Cells) -> Figures:
    for target, loop in LOOPS.items():
        launch, _ = cells.launch(SHORT, target)
        outcome = side_by_side(
            cells, SHORT, target, loop, launch.environment, launch.settings["folder"], ROUNDS, _is_precise
        )
        met = outcome.equal_tokens and all(abs(end - 1) <= WITHIN for end in outcome.interval)
        yield f"{target}, ours to a bare loop: {outcome}", met


def _is_precise(outcome: Outcome) -> bool:
    """By the interval's width alone: stopping as soon as it fits the goal would favour us."""
    low, high = outcome.interval
    return len(outcome.logs) >= MOST_PAIRS or (len(outcome.logs) >= FEWEST_PAIRS and high - low <= WITHIN)
