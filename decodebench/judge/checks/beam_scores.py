"""The scores that beam search returns."""

from collections.abc import Iterator

from ...schema import Finding
from ...schema.paths import Tree, through_eos
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..evidence import Evidence
from .scores import SCORE_MISMATCH

SCORE_TOLERANCE = 1e-3  # relative; a wrong length shifts a score by hundredths at the least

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


@CHECKS.register
class BeamScores(Check):
    """A beam's score is what its tokens add up to: in its own steps, or else under the reference."""

    name, rank = "beam-scores", 60
    kinds = (BEAM_SCORE, SCORE_MISMATCH)
    invariant = True
    probes = ("replayed",)

    def judge(self, evidence: Evidence) -> Outcome | None:
        options, trace = evidence.options, evidence.trace
        if options.num_beams == 1:
            return None
        if not (trace.scores and trace.sequences):
            return UNOBSERVABLE
        if trace.steps and trace.scores_traceable and not evidence.conditions.other_options:
            return Outcome(list(_against_own_steps(evidence))[:1])
        replays = [evidence.replay_of(trace, beam) for beam in range(len(trace.sequences))]
        totals = [replay.totals for replay in replays if replay and replay.totals]
        # Releases score sampled beams in different ways, and a detected language counts in some.
        if len(totals) < len(replays) or options.do_sample or None in evidence.prompt:
            return UNOBSERVABLE
        return Outcome(list(_against_the_reference(evidence, totals))[:1])


def _results(evidence: Evidence) -> list[tuple[list[int], float | None]]:
    trace = evidence.trace
    tokens = (through_eos(sequence, evidence.options) for sequence in trace.sequences)
    return list(zip(tokens, trace.scores or (), strict=False))


def _against_own_steps(evidence: Evidence) -> Iterator[Finding]:
    options, tree = evidence.options, Tree(evidence.trace)
    for beam, (tokens, score) in enumerate(_results(evidence)):
        totals = tree.totals(tokens, options) if tokens else []
        # A release that generates Whisper's prefix may fairly count it as generated.
        lengths = (len(tokens), len(tokens) + evidence.trace.forced_steps)
        expected = [total / length**options.length_penalty for total in totals for length in lengths]
        slack = SCORE_TOLERANCE * (1 + 10 * (evidence.margin or 0))
        if score is None or not any(abs(score - each) <= slack * abs(each) + 1e-5 for each in expected):
            yield _wrong_score(evidence, beam, tokens, score, totals)


def _against_the_reference(evidence: Evidence, totals_of_each: list[list[float]]) -> Iterator[Finding]:
    penalty, prefix = evidence.options.length_penalty, len(evidence.prompt) - 1
    for beam, ((tokens, score), totals) in enumerate(zip(_results(evidence), totals_of_each, strict=False)):
        if score is None:
            yield _wrong_score(evidence, beam, tokens, score, totals)
            continue
        lengths = [len(tokens), len(tokens) + prefix] if evidence.conditions.has_prefix else [len(tokens)]
        error = min(abs(score * length**penalty - total) for total in totals for length in lengths)
        if error <= evidence.tolerance.score_error * len(tokens) ** 0.5:
            continue
        finding = _wrong_score(evidence, beam, tokens, score, totals)
        if _implied_length(score, totals[0], penalty) is None:  # then the model may be at fault, and not the search
            cause = "The returned score is not what the reference gives these tokens. Its steps cannot be seen."
            fix = "Run the same model where its scores show: a step graph, or a plugin that uses the recorder."
            finding = finding.model_copy(update={"kind": SCORE_MISMATCH.name, "cause": cause, "fix": fix})
        yield finding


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
    right = totals[0] / length**penalty
    message += f"its {length} tokens add up to {totals[0]:.4f}, which gives {right:.4f}"
    extent, implied = None if score is None else abs(score - right), _implied_length(score, totals[0], penalty)
    if implied is None:
        return BEAM_SCORE.finding(message=message, extent=extent, **place, **NOT_A_LENGTH)
    message += f"; it was divided by a length of {implied}"
    if 0 <= length + len(evidence.prompt) - implied <= 1:
        message += ", which counts the prompt"
    return BEAM_SCORE.finding(message=message, extent=extent, **place)
