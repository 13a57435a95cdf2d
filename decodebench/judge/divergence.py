"""Where two decodes first differ, and by what margin the first preferred its own token."""

import math
from dataclasses import dataclass

from ..schema import Options, Row, Trace
from ..schema.paths import Tree, content, first_difference, margin_of, ranking_length, through_eos


@dataclass(frozen=True)
class Divergence:
    step: int
    beam: int
    expected: int | None  # None is the end of the sequence
    found: int | None
    margin: float  # infinite if the other token was nowhere near, or no scores can be seen

    @property
    def truncated(self) -> bool:
        return self.found is None

    def is_tie(self, tolerance: float) -> bool:
        return self.margin <= tolerance and not self.truncated


def diverges(expected: Trace, found: Trace, options: Options) -> Divergence | None:
    if expected.prefix and found.prefix and expected.prefix != found.prefix:
        at = first_difference(expected.prefix, found.prefix)
        return Divergence(at - len(expected.prefix), 0, _at(expected.prefix, at), _at(found.prefix, at), math.inf)
    for beam, (ours, theirs) in enumerate(zip(expected.sequences, found.sequences, strict=False)):
        wanted, got = content(ours, options), content(theirs, options)
        if wanted != got:
            step = first_difference(wanted, got)
            if options.num_beams > 1:
                margin = _beam_margin(
                    expected, found, through_eos(ours, options), through_eos(theirs, options), options
                )
            else:
                margin = margin_of(
                    Tree(expected).rows.get(tuple(wanted[:step])), _at(through_eos(theirs, options), step)
                )
            return Divergence(step, beam, _at(wanted, step), _at(got, step), margin)
    return None


def score_error(expected: Row, found: Row) -> float | None:
    """The largest difference among the top tokens that both rows list."""
    shift = (expected.normaliser or 0) if found.normaliser == 0 else 0  # a server gives log-probabilities
    scores = {token: score - shift for token, score in expected.top}
    return max((abs(score - scores[token]) for token, score in found.top if token in scores), default=None)


def _at(tokens: list[int], index: int) -> int | None:
    return tokens[index] if index < len(tokens) else None


def _beam_margin(expected: Trace, found: Trace, ours: list[int], theirs: list[int], options: Options) -> float:
    """The margin of the closest decision that explains the other's result, in the first search's cumulative scores."""
    tree, other = Tree(expected), Tree(found)
    margins = [math.inf]

    def score(path: tuple[int, ...]) -> float:
        return max((each.score for each in tree.candidates.get(path, ()) if each.score is not None), default=-math.inf)

    if theirs and (totals := tree.totals(theirs, options)) and (own := tree.totals(ours, options)):
        # Both were candidates: either the final ranking was close, or the other just missed the finished beams.
        our_divisor, divisor = (ranking_length(each, options) ** options.length_penalty for each in (ours, theirs))
        gap = max(own) / our_divisor - max(totals) / divisor
        margins.append(abs(gap) * divisor)
        ranked = sorted((each.score or -math.inf for each in tree.steps[len(theirs) - 1].candidates), reverse=True)
        if gap < 0 and len(ranked) >= options.num_beams:
            margins.append(abs(ranked[options.num_beams - 1] - max(totals)))
    for index in sorted(tree.paths)[1:]:
        live = set(tree.paths[index])
        if found.steps:
            others = set(other.paths.get(index, ()))
        else:  # all that is known of the other's beams is the one that it returned
            others = {tuple(theirs[:index])} if index < len(theirs) else set()
        if gained := others - live:
            lost = live - others if found.steps else {min(live, key=score)}
            margins.append(max(map(score, lost), default=math.inf) - min(map(score, gained)))
            break
        if not found.steps and tuple(ours[:index]) in live and ours[:index] != theirs[:index]:
            dropped = [
                path
                for path in tree.candidates
                if len(path) == index and path not in live and path[-1] not in options.eos_token_id
            ]
            margins.append(score(tuple(ours[:index])) - max(map(score, dropped), default=-math.inf))
    return min(margins)
