"""A reduced-precision loop of the target's own, beside what the reference gives when it searches wrongly."""

from collections import defaultdict
from collections.abc import Iterable

from ...schema import Conditions, Finding
from ...schema.paths import best
from ..base import CHECKS, Check, Outcome
from ..evidence import Evidence
from ..intervals import surely_more_often
from ..mismatch import TOKEN_MISMATCH

BY_ROUNDING = 0.2  # the chance, at the most, that noise turns the right result into one given wrong search's
ADVICE = {
    "cause": "Rounding would not lead to that search's results so often, so the loop searches that way.",
    "fix": "Check that num_beams and the penalties reach the loop, that the beams start as one, "
    "and that the best result comes first.",
}


@CHECKS.register
class Search(Check):
    """In reduced precision, the results are not those of a wrong search."""

    name, rank = "search", 107
    kinds = (TOKEN_MISMATCH,)

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        # By mistake, and then by wrong result: an item that comes twice shows no more than once.
        matches: dict[str, dict[tuple[int, ...], bool]] = defaultdict(dict)
        applies = False
        for evidence in segments:
            applies |= "mistaken" in evidence.decodes
            if evidence.faulted or evidence.reference is None:
                continue
            right, own = best(evidence.reference, evidence.options), best(evidence.trace, evidence.options)
            for trace in evidence.decodes.get("mistaken", ()):
                if trace.mistake and (wrong := best(trace, evidence.options)) != right:
                    matches[trace.mistake][tuple(wrong)] = own == wrong
        if not applies:
            return None
        counts = {mistake: (sum(own.values()), len(own)) for mistake, own in matches.items()}
        made = [mistake for mistake in counts if surely_more_often(*counts[mistake], BY_ROUNDING)]
        if made:
            mistake = max(made, key=counts.__getitem__)
            return Outcome([_finding(mistake, *counts[mistake])])
        return Outcome([], observable=any(surely_more_often(total, total, BY_ROUNDING) for _, total in counts.values()))


def _finding(mistake: str, count: int, total: int) -> Finding:
    message = f"it gives the reference's result with {mistake} on {count} of the {total} items where that is wrong"
    facts = {"mistake": mistake, "items": count, "of": total}
    return TOKEN_MISMATCH.finding(message=message, evidence=facts, extent=count / total, **ADVICE)
