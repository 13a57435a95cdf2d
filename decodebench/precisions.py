"""The precisions that can be declared, and how far a sound target of each may stray from its twin."""

import math
import re
from collections.abc import Mapping

from .schema import Noise, Options, Tolerance

# The precisions that any loop may declare. A backend may add others, whose names must contain their bit count too.
FINEST_FIRST = (
    "fp32", "fp16", "bf16", "int16", "int8", "q8_0", "q6_k", "fp8", "q5_k_m", "q5_k_s", "q5_1", "q5_0",
    "q4_k_m", "q4_k_s", "q4_1", "q4_0", "int4", "q3_k_m", "q2_k",
)  # fmt: skip

# A sound runtime rounds in other places than the twin does, and a cell has more steps than noise is measured on.
# docs/figures.md gives how much of each tolerance real runtimes take up.
TIMES_WORST_FOR_REGRET, TIMES_WORST_FOR_SCORES = 1.5, 3.0
TIMES_EXPECTED_REGRET, TIMES_KL = 5.0, 8.0
LEAST_CLOSE_CHOICES = 0.3  # close choices per logit of gap, at least; the measured steps may happen to have none
GAPS_A_BEAM = 5.0  # a beam's margin in noise gaps, times the square root of its length
LEAST_KL = 1e-4  # stored scores are rounded
UNMEASURED = Noise(steps=0, gap=10.0, worst=50.0, kl_divergence=10.0, regret=0.0)


def bits_of(precision: str) -> int:
    return int(re.findall(r"\d+", precision)[0])


def coarseness(precision: str) -> tuple[int, int]:
    """A sort key, finest first. fp8 counts as 6 bits, since it keeps fewer digits than 6 bits with a scale do."""
    place = FINEST_FIRST.index(precision) if precision in FINEST_FIRST else len(FINEST_FIRST)
    return -(6 if precision == "fp8" else bits_of(precision)), place


def key_of(precision: str) -> str:
    """The key of [tolerances] that overrides its limits."""
    return precision if precision in ("fp32", "fp16", "bf16") else "bf16" if precision == "int16" else "int8"


def written_regret(precision: str, written: Mapping[str, float]) -> float | None:
    """The suite's regret limit for one token, if it sets one. int8's is doubled at 5 bits, and quadrupled below."""
    bits, regret = bits_of(precision), written.get(key_of(precision))
    return None if regret is None else regret * (4 if bits < 5 else 2 if bits == 5 else 1)


def tolerance_for(
    precision: str, written: Mapping[str, float], noise: Noise | None = None, options: Options | None = None
) -> Tolerance:
    """The tolerance for a precision, given the suite's [tolerances]. It is very wide until the noise is known."""
    usual = Tolerance() if precision == "fp32" else _from_noise(noise or UNMEASURED, options or Options())
    if key_of(precision) == "int8":
        floors = {key: written.get(key) for key in ("int8_cell", "int8_item")}
        usual = usual.model_copy(update={"margin": None, **floors})
    regret = written_regret(precision, written)
    return usual if regret is None else _moved(usual, regret)


def _from_noise(noise: Noise, options: Options) -> Tolerance:
    least = Tolerance()
    regret = max(TIMES_WORST_FOR_REGRET * noise.worst, least.worst_regret)
    mean = max(TIMES_EXPECTED_REGRET * noise.regret, LEAST_CLOSE_CHOICES * noise.gap**2, least.mean_regret)
    of_beams = GAPS_A_BEAM * noise.gap * math.sqrt(options.max_new_tokens) * (options.num_beams > 1)
    return Tolerance(
        margin=_short(max(regret, of_beams)),
        worst_regret=_short(regret),
        mean_regret=_short(mean),
        score_error=_short(max(TIMES_WORST_FOR_SCORES * noise.worst, least.score_error)),
        kl_divergence=_short(max(TIMES_KL * noise.kl_divergence, LEAST_KL)),
    )


def _short(value: float) -> float:
    return float(f"{value:.2g}")


def _moved(usual: Tolerance, regret: float) -> Tolerance:
    """The tolerance with the suite's regret limit, and the other limits scaled in proportion."""
    scale = regret / usual.worst_regret
    return usual.model_copy(
        update={
            "margin": usual.margin and regret,
            "worst_regret": regret,
            "mean_regret": usual.mean_regret * scale,
            "score_error": max(usual.score_error * scale, Tolerance().score_error),
            "kl_divergence": usual.kl_divergence and usual.kl_divergence * scale,
        }
    )
