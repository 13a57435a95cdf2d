"""Scores that are NaN or +inf, and rows in which every token is masked."""

from ...schema import Finding, Origin, Stage, Step
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..evidence import Evidence

MASK_OVERFLOW = Kind(
    "mask-overflow",
    meaning="A mask made NaN or inf where a usable score belongs",
    cause="A mask value went through arithmetic that cannot hold it, and left no usable score.",
    fix="Use a finite mask well inside the type's range (such as −1e4 in fp16), and apply it by selection.",
    spoils_scores=True,
    sways_beams=True,
)
NON_FINITE = Kind(
    "non-finite",
    meaning="NaN or +inf, with no mask shown to be the cause",
    cause="A value overflowed or was NaN already, and no mask is shown to be the cause.",
    fix="Check the weights and inputs at that place for NaN, or compute it in a wider type.",
    spoils_scores=True,
    sways_beams=True,
)


@CHECKS.register
class FiniteScores(Check):
    """Every step's scores are usable."""

    name, rank = "finite-scores", 10
    kinds = (MASK_OVERFLOW, NON_FINITE)
    invariant = True

    def judge(self, evidence: Evidence) -> Outcome:
        trace = evidence.trace
        for step in trace.steps:
            for at, stage in enumerate(step.stages):
                # Beam search can lose a row to the rules and go on with the others.
                if (
                    stage.nan
                    or stage.posinf
                    or stage.empty_rows >= (len(step.rows) if evidence.options.num_beams > 1 else 1)
                ):
                    return Outcome([_bad_stage(step, at, trace.origin)], explains_error=True)
        if trace.origin and not trace.steps:
            return Outcome([_located(trace.origin, "the graph's values go bad", {})], explains_error=True)
        return Outcome([]) if trace.steps else UNOBSERVABLE


def _bad_stage(step: Step, at: int, origin: Origin | None) -> Finding:
    stage = step.stages[at]
    counts = stage.model_dump(exclude={"name"})
    if at == 0 and origin:
        return _located(origin, f"at step {step.index} the model's scores hold {_what(stage)}", counts, step.index)
    # Blame a processor's mask if it masks tokens, or receives masked scores and corrupts them.
    before = step.stages[at - 1].masked if at else 0
    by_mask = stage.empty_rows or (at > 0 and (stage.masked != before or stage.nan + stage.posinf == before))
    by_mask = by_mask or (at > 0 and _is_masking(stage.name))
    where = f"after {stage.name} the scores" if at else "the model's scores"
    kind = MASK_OVERFLOW if by_mask else NON_FINITE
    message = f"at step {step.index} {where} hold {_what(stage)}"
    return kind.finding(step=step.index, stage=stage.name, evidence=counts, message=message)


def _is_masking(name: str) -> bool:
    """Processors whose whole job is to mask: a NaN that they make can only come from their mask."""
    return any(
        word in name.lower().replace("_", "") for word in ("suppress", "force", "badwords", "norepeat", "min", "mask")
    )


def _located(origin: Origin, seen: str, counts: dict[str, int], step: int | None = None) -> Finding:
    loop = "" if origin.iteration is None else f", loop iteration {origin.iteration}"
    kind = MASK_OVERFLOW if origin.mask else NON_FINITE
    return kind.finding(
        step=step,
        stage=origin.place,
        op=origin.op,
        evidence=counts | origin.model_dump(),
        message=f"{seen}: in {origin.place}{loop}, {origin.op} {origin.detail}",
    )


def _what(stage: Stage) -> str:
    found = [f"{count} {name}" for count, name in ((stage.nan, "NaN"), (stage.posinf, "+inf")) if count]
    return " and ".join(found) or "no token that is not masked"
