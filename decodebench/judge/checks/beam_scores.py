"""The scores that beam search returns."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import fmean

from ...schema import Conditions, Finding
from ...schema.paths import Tree, ranking_length, through_eos
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..evidence import Evidence
from ..intervals import surely_above
from .scores import SCORE_MISMATCH

SCORE_TOLERANCE = 1e-3  # relative; a wrong length shifts a score by hundredths at the least
MOST_BIAS = 3  # times the tolerance for mean regret: a search favours the tokens that rounding has raised

BEAM_SCORE = Kind(
    "beam-score",
    meaning="A beam's score disagrees with its tokens",
    cause="The score is not the sum of the beam's log-probabilities over its generated length, so beams rank wrongly.",
    fix="Divide by the number of generated tokens alone, raised to length_penalty.",
    stands_alone=True,
    sways_beams=True,
)
NOT_A_LENGTH = {
    "cause": "No length explains the score, so it is not the sum of this beam's log-probabilities.",
    "fix": "Check that scores are reordered with their beams, and that every token's is added, EOS included.",
}
MISLAID = {
    "cause": "The results or their scores are mixed up after the search.",
    "fix": "Sort results and scores together, best first, and return one score for each.",
}


@CHECKS.register
class BeamScores(Check):
    """A beam's score is what its tokens add up to: in its own steps, or else under the reference."""

    name, rank = "beam-scores", 60
    kinds = (BEAM_SCORE, SCORE_MISMATCH)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome | None:
        options, trace = evidence.options, evidence.trace
        if options.num_beams == 1:
            return None
        if not (trace.scores and trace.sequences):
            return UNOBSERVABLE
        if _shows_its_sums(evidence):
            return Outcome(list(_against_own_steps(evidence))[:1] or _mislaid(evidence))
        totals = _reference_totals(evidence)
        findings = list(_against_the_reference(evidence, totals))[:1] or _mislaid(evidence)
        return Outcome(findings, observable=bool(totals))

    def judge_together(self, conditions: Conditions, segments: Iterable[Evidence]) -> Outcome | None:
        """Looks for a steady bias: in reduced precision one score may be far off, but not all in one direction."""
        if conditions.options.num_beams == 1 or not conditions.tolerance.reduced:
            return None
        biases = []
        for evidence in segments:
            if not evidence.faulted and not _shows_its_sums(evidence):
                for (tokens, score), totals in zip(_results(evidence)[:1], _reference_totals(evidence), strict=False):
                    biases.append(_error(evidence, tokens, score or 0.0, totals) / len(tokens))
        limit = MOST_BIAS * conditions.tolerance.mean_regret
        if not any(surely_above([sign * each for each in biases], limit, tests=2) for sign in (1, -1)):
            return None
        message = f"its beams' scores are off by {fmean(biases):.3g} a token, over {len(biases)} items"
        message += f" (tolerance {limit:g})"
        return Outcome([BEAM_SCORE.finding(message=message, extent=abs(fmean(biases)))])


def _shows_its_sums(evidence: Evidence) -> bool:
    return bool(evidence.trace.steps) and evidence.trace.scores_traceable and not evidence.conditions.other_options


def _reference_totals(evidence: Evidence) -> list[list[float]]:
    """The reference's summed log-probabilities for each result. Empty unless all results have them."""
    replays = [evidence.replay_of(evidence.trace, beam) for beam in range(len(evidence.trace.sequences))]
    totals = [replay.totals for replay in replays if replay and replay.totals]
    # Releases score sampled beams in different ways, and a detected language counts in some.
    if len(totals) < len(replays) or evidence.options.do_sample or None in evidence.prompt:
        return []
    return totals


def _mislaid(evidence: Evidence) -> list[Finding]:
    scores, results = evidence.trace.scores or [], len(evidence.trace.sequences)
    if len(scores) != results:
        return [BEAM_SCORE.finding(message=f"{len(scores)} scores came back for {results} results", **MISLAID)]
    if evidence.options.do_sample:  # each result may come from a search of its own
        return []
    for beam, (ahead, score) in enumerate(pairwise(scores), 1):
        if ahead is not None and score is not None and score - ahead > SCORE_TOLERANCE * abs(ahead):
            message = f"result {beam} has the score {score:.4f}, and comes after one with {ahead:.4f}"
            return [BEAM_SCORE.finding(beam=beam, message=message, extent=score - ahead, **MISLAID)]
    return []


def _results(evidence: Evidence) -> list[tuple[list[int], float | None]]:
    trace = evidence.trace
    tokens = (through_eos(sequence, evidence.options) for sequence in trace.sequences)
    return list(zip(tokens, trace.scores or (), strict=False))


def _against_own_steps(evidence: Evidence) -> Iterator[Finding]:
    options, tree = evidence.options, Tree(evidence.trace)
    for beam, (tokens, score) in enumerate(_results(evidence)):
        totals = tree.totals(tokens, options) if tokens else []
        # A release that generates Whisper's prefix may fairly count it as generated.
        lengths = (ranking_length(tokens, options), ranking_length(tokens, options) + evidence.trace.forced_steps)
        expected = [total / length**options.length_penalty for total in totals for length in lengths]
        slack = SCORE_TOLERANCE * (1 + 10 * (evidence.margin or 0))
        if score is None or not any(abs(score - each) <= slack * abs(each) + 1e-5 for each in expected):
            yield _wrong_score(evidence, beam, tokens, score, totals)


def _against_the_reference(evidence: Evidence, totals_of_each: list[list[float]]) -> Iterator[Finding]:
    penalty = evidence.options.length_penalty
    for beam, ((tokens, score), totals) in enumerate(zip(_results(evidence), totals_of_each, strict=False)):
        if score is None:
            yield _wrong_score(evidence, beam, tokens, score, totals)
            continue
        if abs(_error(evidence, tokens, score, totals)) <= evidence.tolerance.score_error * len(tokens) ** 0.5:
            continue
        # There is a total for each EOS id that may have ended it. Put first one that some length explains.
        totals = sorted(totals, key=lambda total: _implied_length(score, total, penalty) is None)
        finding = _wrong_score(evidence, beam, tokens, score, totals)
        if _implied_length(score, totals[0], penalty) is None:  # then the model may be at fault, and not the search
            cause = "The returned score is not what the reference gives these tokens. Its steps cannot be seen."
            fix = "Run the same model where its scores show: a step graph, or a plugin that uses the recorder."
            finding = finding.model_copy(update={"kind": SCORE_MISMATCH.name, "cause": cause, "fix": fix})
        yield finding


def _error(evidence: Evidence, tokens: list[int], score: float, totals: list[float]) -> float:
    """The error in the summed log-probability that the score implies, under the most favourable length and total."""
    lengths = [ranking_length(tokens, evidence.options)]
    if evidence.conditions.has_prefix and not evidence.options.dialect:
        lengths.append(len(tokens) + len(evidence.prompt) - 1)
    penalty = evidence.options.length_penalty
    return min((score * length**penalty - total for total in totals for length in lengths), key=abs)


def _implied_length(score: float | None, total: float, penalty: float) -> int | None:
    if not (score and penalty and total / score > 0):
        return None
    implied = (total / score) ** (1 / penalty)
    return round(implied) if abs(implied - round(implied)) < 0.01 else None


def _wrong_score(evidence: Evidence, beam: int, tokens: list[int], score: float | None, totals: list[float]) -> Finding:
    penalty, length = evidence.options.length_penalty, len(tokens)
    message = f"result {beam} has the score {score if score is None else round(score, 4)}, but "
    place = {"step": max(length - 1, 0), "beam": beam, "evidence": {"score": score, "totals": totals, "length": length}}
    if not totals:
        return BEAM_SCORE.finding(message=f"{message}the search never scored those tokens", **place, **NOT_A_LENGTH)
    right = totals[0] / ranking_length(tokens, evidence.options) ** penalty
    message += f"its {length} tokens add up to {totals[0]:.4f}, which gives {right:.4f}"
    extent, implied = None if score is None else abs(score - right), _implied_length(score, totals[0], penalty)
    if implied is None:
        return BEAM_SCORE.finding(message=message, extent=extent, **place, **NOT_A_LENGTH)
    message += f"; it was divided by a length of {implied}"
    if 0 <= length + len(evidence.prompt) - implied <= 1:
        message += ", which counts the prompt"
    return BEAM_SCORE.finding(message=message, extent=extent, **place)
