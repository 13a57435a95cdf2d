"""Compares the scores that a library returns to its caller with those that its search used."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ...schema import Finding
from ...schema.paths import Tree, through_eos
from ..base import CHECKS, UNOBSERVABLE, Check, Outcome
from ..evidence import Evidence
from .beam_scores import BEAM_SCORE

# Both are the same numbers in any precision, apart from the rounding of a stored trace.
TOLERANCE = 1e-3
CAUSE = "The search itself may be sound, but its scores are dropped or mixed up on their way to the caller."
FIX = "Return sequences_scores, and take each step's scores from the row that beam_indices names."


@dataclass(frozen=True)
class Pair:
    """One token's score, as returned and as used."""

    beam: int
    step: int
    returned: float | None  # None if there is none, or it is not finite
    used: float

    @property
    def error(self) -> float:
        return math.inf if self.returned is None else abs(self.returned - self.used)


@CHECKS.register
class ReturnedScores(Check):
    """The scores asked of a library come back, and are those that its search used."""

    # Ranked late, and not an invariant: this fault changes no token, so it explains no other and spoils no reference.
    name, rank = "returned-scores", 500
    kinds = (BEAM_SCORE,)

    def judge(self, evidence: Evidence) -> Outcome | None:
        trace, options = evidence.trace, evidence.options
        if not trace.scores_asked:
            return UNOBSERVABLE if options.num_beams > 1 and not trace.scores else None
        if trace.restarted:
            return UNOBSERVABLE
        if options.num_beams > 1 and options.do_sample and all(step.kept is None for step in trace.steps):
            return Outcome([], observable=False, notes=("num_beams had no effect: the library sampled without beams",))
        returned = {"sequences_scores": trace.scores, "scores": trace.token_scores}
        missing = [name for name in trace.scores_asked if not returned[name]]
        # Other options may score tokens out of turn. Older evidence lists prompt_ids among them.
        comparable = trace.scores_traceable and set(evidence.conditions.other_options) <= {"prompt_ids"}
        pairs = list(_pairs(evidence)) if comparable else []
        wrong = [pair for pair in pairs if pair.error > TOLERANCE]
        if missing or wrong:
            return Outcome([_finding(missing, wrong)])
        return Outcome([], observable=bool(pairs) or "scores" not in trace.scores_asked)


def _pairs(evidence: Evidence) -> Iterator[Pair]:
    """A pair for each returned token that is among its row's top few, which are all that a trace keeps."""
    trace, tree = evidence.trace, Tree(evidence.trace)
    for beam, (sequence, scores) in enumerate(zip(trace.sequences, trace.token_scores or (), strict=False)):
        tokens = through_eos(sequence, evidence.options)
        for step, token in enumerate(tokens):
            if step not in tree.steps:
                break
            # Several rows have one path where beams differ in Whisper's prefix alone.
            rows = zip(tree.paths[step], tree.steps[step].rows, strict=True)
            tops = [dict(row.top) for path, row in rows if path == tuple(tokens[:step])]
            if tops and all(token in top for top in tops):
                returned = scores[step] if step < len(scores) else None
                yield min((Pair(beam, step, returned, top[token]) for top in tops), key=lambda pair: pair.error)


def _finding(missing: list[str], wrong: list[Pair]) -> Finding:
    faults = [f"generate() was asked for {name}, and returned none" for name in missing]
    facts: dict[str, object] = {"missing": missing}
    worst = max(wrong, key=lambda pair: pair.error, default=None)
    if worst:
        found = "no usable score" if worst.returned is None else f"the score {worst.returned:.4f}"
        faults.append(
            f"at step {worst.step} result {worst.beam} comes back with {found}, where the search used {worst.used:.4f}"
        )
        facts |= {"step": worst.step, "beam": worst.beam, "returned": worst.returned, "used": worst.used}
    extent = max((pair.error for pair in wrong if pair.returned is not None), default=None)
    return BEAM_SCORE.finding(message="; ".join(faults), evidence=facts, extent=extent, cause=CAUSE, fix=FIX)
