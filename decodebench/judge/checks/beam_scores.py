"""The scores that beam search returns."""

from ...schema import Finding
from ...schema.paths import Tree, through_eos
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..evidence import Evidence

SCORE_TOLERANCE = 1e-3  # relative; a wrong length shifts a score by hundredths at the least

BEAM_SCORE = Kind(
    "beam-score",
    meaning="A beam's score disagrees with its tokens",
    cause="The score is not the sum of the beam's log-probabilities over its generated length, so beams rank wrongly.",
    fix="Divide by the number of generated tokens alone, raised to length_penalty.",
    stands_alone=True,
    sways_beams=True,
)


@CHECKS.register
class BeamScores(Check):
    """A beam's score is what its tokens add up to."""

    name, rank = "beam-scores", 60
    kinds = (BEAM_SCORE,)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome | None:
        options, trace = evidence.options, evidence.trace
        if options.num_beams == 1:
            return None
        if not (trace.scores and trace.steps and trace.scores_traceable) or evidence.conditions.other_options:
            return UNOBSERVABLE
        tree = Tree(trace)
        for beam, (sequence, score) in enumerate(zip(trace.sequences, trace.scores, strict=False)):
            tokens = through_eos(sequence, options)
            totals = tree.totals(tokens, options) if tokens else []
            # A release that generates Whisper's prefix may fairly count it as generated.
            lengths = (len(tokens), len(tokens) + trace.forced_steps)
            expected = [total / length**options.length_penalty for total in totals for length in lengths]
            slack = SCORE_TOLERANCE * (1 + 10 * (evidence.margin or 0))
            if score is None or not any(abs(score - each) <= slack * abs(each) + 1e-5 for each in expected):
                return Outcome([_wrong_score(evidence, beam, tokens, score, totals)])
        return Outcome([])


def _wrong_score(evidence: Evidence, beam: int, tokens: list[int], score: float | None, totals: list[float]) -> Finding:
    penalty = evidence.options.length_penalty
    message = f"result {beam} has the score {score if score is None else round(score, 4)}, but "
    if not totals:
        message += "the search never scored those tokens"
    else:
        message += (
            f"its {len(tokens)} tokens add up to {totals[0]:.4f}, which gives {totals[0] / len(tokens) ** penalty:.4f}"
        )
        if score and penalty and totals[0] / score > 0:
            implied = (totals[0] / score) ** (1 / penalty)
            if abs(implied - round(implied)) < 0.01:
                message += f"; it was divided by a length of {round(implied)}"
                if 0 <= len(tokens) + len(evidence.prompt) - round(implied) <= 1:
                    message += ", which counts the prompt"
    facts = {"score": score, "totals": totals, "length": len(tokens)}
    return BEAM_SCORE.finding(step=max(len(tokens) - 1, 0), beam=beam, evidence=facts, message=message)
