"""Invariants of beam search."""

from ..schema import Finding, Step
from .evidence import UNOBSERVABLE, Evidence, Outcome, Tree, content, through_eos

SCORE_TOLERANCE = 1e-3  # relative; a wrong length shifts a score by hundredths at the least


def check_live_beams(evidence: Evidence) -> Outcome | None:
    rules, trace = evidence.rules, evidence.trace
    if rules.num_beams == 1:
        return None
    counted = [step for step in trace.steps if step.kept is not None and step.index >= 0]
    for step in counted:
        # Running short does no harm if the search is over anyway.
        went_on = step is not trace.steps[-1] or trace.error is not None
        live = (step.kept or 0) - (step.kept_eos or 0)
        if went_on and live < rules.num_beams and (step.kept or 0) < _needed(evidence):
            return Outcome([_exhausted(evidence, step, live)])
    return Outcome([], bool(counted))


def _needed(evidence: Evidence) -> int:
    return max(2, 1 + len(evidence.rules.eos_token_id)) * evidence.rules.num_beams


def _exhausted(evidence: Evidence, step: Step, live: int) -> Finding:
    beams, ids, trace = evidence.rules.num_beams, len(evidence.rules.eos_token_id), evidence.trace
    error = trace.error if step is trace.steps[-1] else None
    message = (
        f"at step {step.index} beam search kept {step.kept} candidates, {step.kept_eos} of them EOS, which leaves "
        f"{live} live where {beams} are needed; {ids} EOS ids call for {_needed(evidence)} candidates"
    )
    facts = {"kept": step.kept, "eos": step.kept_eos, "live": live, "needed": beams, "error": error}
    return Finding(kind="beam-exhausted", step=step.index, evidence=facts, message=message)


def check_distinct(evidence: Evidence) -> Outcome | None:
    rules, trace = evidence.rules, evidence.trace
    if rules.num_beams == 1 or rules.num_return_sequences == 1 or rules.do_sample:
        return None
    seen: dict[object, int] = {}
    for beam, sequence in enumerate(trace.sequences):
        # Beams that differ in their EOS id alone can come back alike, and then only their scores tell them apart.
        hidden = len(rules.eos_token_id) > 1 and content(sequence, rules) != sequence
        key = (tuple(through_eos(sequence, rules)), (trace.scores[beam] if trace.scores else beam) if hidden else None)
        if key in seen:
            distinct = len({tuple(each) for each in trace.sequences})
            message = (
                f"result {beam} is a copy of result {seen[key]}: {distinct} of {len(trace.sequences)} are distinct"
            )
            return Outcome(
                [Finding(kind="beam-duplicates", beam=beam, evidence={"scores": trace.scores}, message=message)]
            )
        seen[key] = beam
    return Outcome([], bool(trace.sequences))


def check_beam_scores(evidence: Evidence) -> Outcome | None:
    rules, trace = evidence.rules, evidence.trace
    if rules.num_beams == 1:
        return None
    if not (trace.scores and trace.steps and trace.scores_traceable) or evidence.other_options:
        return UNOBSERVABLE
    tree = Tree(trace)
    for beam, (sequence, score) in enumerate(zip(trace.sequences, trace.scores, strict=False)):
        tokens = through_eos(sequence, rules)
        totals = tree.totals(tokens, rules) if tokens else []
        # A release that generates Whisper's prefix may fairly count it as generated.
        lengths = (len(tokens), len(tokens) + trace.forced_steps)
        expected = [total / length**rules.length_penalty for total in totals for length in lengths]
        slack = SCORE_TOLERANCE * (1 + 10 * (evidence.margin or 0))
        if score is None or not any(abs(score - each) <= slack * abs(each) + 1e-5 for each in expected):
            return Outcome([_wrong_score(evidence, beam, tokens, score, totals)])
    return Outcome([])


def _wrong_score(evidence: Evidence, beam: int, tokens: list[int], score: float | None, totals: list[float]) -> Finding:
    penalty = evidence.rules.length_penalty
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
                with_prompt = 0 <= len(tokens) + len(evidence.prompt) - round(implied) <= 1
                message += (
                    f"; it was divided by a length of {round(implied)}" + ", which counts the prompt" * with_prompt
                )
    facts = {"score": score, "totals": totals, "length": len(tokens)}
    return Finding(kind="beam-score", step=max(len(tokens) - 1, 0), beam=beam, evidence=facts, message=message)
