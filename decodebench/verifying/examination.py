"""Gathers the evidence for a cell of records."""

from pathlib import Path
from typing import Any

from ..errors import CannotMeasure, Unsupported, UsageError
from ..families.inputs import Inputs
from ..measure.describing import case_facts, conditions_of, item_facts
from ..measure.keeping import Keeper
from ..measure.provenance import this_machine
from ..measure.recorded.examiner import RecordExaminer
from ..measure.recorded.record import Record
from ..measure.twin import Yardstick
from ..schema import CellEvidence, CellFacts, Stop
from ..store import Store
from .claim import Claim
from .loaded import Loaded


def examine(
    claim: Claim, records: list[Record], inputs: Inputs, loaded: Loaded, store: Store, folder: Path, **facts: Any
) -> CellEvidence:
    """The records' evidence, with clips named from `folder`. A bad record raises UsageError before the model loads."""
    case, reference, stop = inputs.case, loaded.reference, None
    inputs.make_features()
    examiner = RecordExaminer(records, inputs, reference, loaded.lexicon, one_seed=claim.seed is not None)
    for record, problem in examiner.problems():
        raise UsageError(f"{record.item.where}: {problem}; keep the one that is to be judged")
    keeper = Keeper(store, inputs, reference, folder)
    reference.begin_cell()
    conditions = conditions_of(inputs).model_copy(update={"recorded": True})
    yardstick = Yardstick(reference, conditions, claim.precision, {}, ranged=False)
    try:
        if case.obstacle:
            raise Unsupported(case.obstacle)
        yardstick.begin(inputs, [claim.weights] if claim.weights else [], is_theirs=True)
        examiner.examine(keeper, yardstick)
        facts["reference"] = reference.info
    except (Unsupported, CannotMeasure) as error:
        status = "skipped" if isinstance(error, Unsupported) else "error"
        stop = Stop.model_validate({"status": status, "reason": keeper.shareable(str(error))})
    judged, notes = set(keeper.items), [*case.notes, *examiner.notes(), *yardstick.notes]
    if claim.weights and not (yardstick.conditions.weights or yardstick.notes):
        notes.append(f"{claim.weights.name} has no weights in a known format, so the checkpoint's stand in for them")
    return CellEvidence(
        facts=CellFacts(**facts, **case_facts(case), machine=this_machine(), context=keeper.reach),
        conditions=yardstick.conditions,
        suite="",
        items=[item_facts(inputs, item, folder) for item in case.items if item.id in judged],
        segments=keeper.segments,
        notes=notes,
        stop=stop,
    )
