"""Compares decodes of one item on one target: batched and alone, by embeddings and by ids, and so on."""

from dataclasses import replace

from ...schema import Trace
from ..base import CHECKS, UNOBSERVABLE, Check, Kind, Outcome
from ..divergence import diverges
from ..evidence import Evidence
from ..mismatch import NEAR_TIE, TOKEN_MISMATCH, mismatch, regretted
from ..regrets import by_regret, choices_of, first_beyond_tolerance
from .completes import CRASH, TIMEOUT, failure

PADDING_SENSITIVE = Kind(
    "padding-sensitive",
    meaning="Batching changed an item's result",
    cause="Padding leaks into the result, through the attention mask or the positions.",
    fix="Pass the attention mask, and count positions from it rather than from the start of the row.",
)
OPTION_SENSITIVE = Kind(
    "option-sensitive",
    meaning="An option that should change nothing changed the result",
    cause="The option leads to another path through the code, which does not decode as the usual one does.",
    fix="Leave the option out, or make its path apply the same mask, positions, processors and limits.",
)


@CHECKS.register
class Padding(Check):
    """An item of a batch decodes as it does alone."""

    name, rank = "padding", 80
    kinds = (PADDING_SENSITIVE, NEAR_TIE, CRASH, TIMEOUT)

    def judge(self, evidence: Evidence) -> Outcome | None:
        return _same_as(evidence, evidence.decode("alone"), PADDING_SENSITIVE, "the item decoded alone")


@CHECKS.register
class Embeddings(Check):
    """Embeddings decode as their ids do."""

    name, rank = "embeddings", 90
    kinds = (TOKEN_MISMATCH, NEAR_TIE, CRASH, TIMEOUT)

    def judge(self, evidence: Evidence) -> Outcome | None:
        return _same_as(evidence, evidence.decode("by-ids"), TOKEN_MISMATCH, "the same target fed ids")


@CHECKS.register
class IdleOptions(Check):
    """An option that must not change the tokens, such as use_cache, changes none."""

    name, rank = "idle-options", 75
    kinds = (OPTION_SENSITIVE, NEAR_TIE, CRASH, TIMEOUT)

    def judge(self, evidence: Evidence) -> Outcome | None:
        name = f"the same target without {', '.join(evidence.conditions.idle_options)}"
        return _same_as(evidence, evidence.decode("without-idle"), OPTION_SENSITIVE, name)


def _same_as(evidence: Evidence, twin: Trace | None, kind: Kind, name: str) -> Outcome | None:
    if twin is None:
        return None
    if twin.error and not evidence.trace.error:
        return Outcome([failure(twin, name)])
    if evidence.trace.error:
        return UNOBSERVABLE
    shows_no_margin = evidence.options.num_beams == 1 and not twin.steps and choices_of(evidence, twin) is not None
    if evidence.margin is None or shows_no_margin:
        return _as_good_as(evidence, twin, kind, name)
    divergence = diverges(twin, evidence.trace, evidence.options)
    if divergence is None:
        return Outcome([])
    divergence = by_regret(evidence, divergence, evidence.trace, twin)
    return Outcome([mismatch(evidence, twin, divergence, kind, name).model_copy(update={"output": twin.sequences})])


def _as_good_as(evidence: Evidence, twin: Trace, kind: Kind, name: str) -> Outcome:
    """Compares two decodes by regret: another batch rounds differently, so their tokens may differ."""
    if choices_of(evidence, evidence.trace) is None or choices_of(evidence, twin) is None:
        return UNOBSERVABLE
    own, twins = first_beyond_tolerance(evidence, evidence.trace), first_beyond_tolerance(evidence, twin)
    if own and not twins:
        finding = regretted(evidence, own, kind)
        return Outcome([finding.model_copy(update={"message": f"{finding.message}; {name} is right"})])
    if twins and not own:
        finding = regretted(replace(evidence, trace=twin), twins, kind)
        return Outcome(
            [finding.model_copy(update={"message": f"for {name}, {finding.message}", "output": twin.sequences})]
        )
    return Outcome([])
