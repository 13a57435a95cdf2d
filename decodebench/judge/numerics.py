"""NaN, +inf, rows with nothing left, and ids outside the vocabulary."""

from ..schema import Finding, Kind, Origin, Stage, Step
from .evidence import UNOBSERVABLE, Evidence, Outcome, through_eos


def check_scores(evidence: Evidence) -> Outcome:
    trace = evidence.trace
    for step in trace.steps:
        for at, stage in enumerate(step.stages):
            # Beam search can lose a row to the rules and go on with the others.
            if stage.nan or stage.posinf or stage.empty_rows >= (len(step.rows) if evidence.rules.num_beams > 1 else 1):
                return Outcome([_bad_stage(step, at, trace.origin)])
    if trace.origin and not trace.steps:
        return Outcome([_located(trace.origin, "the graph's values go bad", {})])
    return Outcome([]) if trace.steps else UNOBSERVABLE


def _bad_stage(step: Step, at: int, origin: Origin | None) -> Finding:
    stage = step.stages[at]
    counts = stage.model_dump(exclude={"name"})
    if at == 0 and origin:
        return _located(origin, f"at step {step.index} the model's scores hold {_what(stage)}", counts, step.index)
    # A processor is to blame as a mask if it masks, or is handed masked scores and loses them.
    before = step.stages[at - 1].masked if at else 0
    by_mask = stage.empty_rows or (at > 0 and (stage.masked != before or stage.nan + stage.posinf == before))
    by_mask = by_mask or (at > 0 and _is_masking(stage.name))
    where = f"after {stage.name} the scores" if at else "the model's scores"
    kind: Kind = "mask-overflow" if by_mask else "non-finite"
    message = f"at step {step.index} {where} hold {_what(stage)}"
    return Finding(kind=kind, step=step.index, stage=stage.name, evidence=counts, message=message)


def _is_masking(name: str) -> bool:
    """Processors whose whole job is to mask: a NaN that they make can only come from their mask."""
    return any(
        word in name.lower().replace("_", "") for word in ("suppress", "force", "badwords", "norepeat", "min", "mask")
    )


def _located(origin: Origin, seen: str, counts: dict[str, int], step: int | None = None) -> Finding:
    loop = "" if origin.iteration is None else f", loop iteration {origin.iteration}"
    return Finding(
        kind="mask-overflow" if origin.mask else "non-finite",
        step=step,
        stage=origin.place,
        op=origin.op,
        evidence=counts | origin.model_dump(),
        message=f"{seen}: in {origin.place}{loop}, {origin.op} {origin.detail}",
    )


def _what(stage: Stage) -> str:
    found = [f"{count} {name}" for count, name in ((stage.nan, "NaN"), (stage.posinf, "+inf")) if count]
    return " and ".join(found) or "no token that is not masked"


def check_vocabulary(evidence: Evidence) -> Outcome:
    prefix = evidence.trace.prefix or []
    for beam, sequence in enumerate(evidence.trace.sequences):
        for step, token in enumerate([*prefix, *through_eos(sequence, evidence.rules)], -len(prefix)):
            if not 0 <= token < evidence.vocabulary:
                message = f"step {step} gave id {token}, outside the vocabulary of {evidence.vocabulary}"
                return Outcome(
                    [Finding(kind="invalid-token", step=step, beam=beam, evidence={"token": token}, message=message)]
                )
    return Outcome([], bool(evidence.trace.sequences))
