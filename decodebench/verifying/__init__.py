"""`verify`: the judge, for outputs that were made elsewhere. docs/verify.md is its manual."""

import os
from pathlib import Path
from typing import Any

from ..errors import CannotMeasure
from ..families.inputs import Inputs
from ..judge.cell import judge_cell
from ..measure import provenance
from ..measure.recorded.readings import readings
from ..measure.recorded.record import Record
from ..schema import Cell, Revision, Run, SuiteInfo
from ..store import Store
from ..support import cache
from ..support.scratch import scratch_folder
from .claim import NAME, Claim
from .examination import examine
from .loaded import Loaded, with_loaded
from .records import from_file

TARGET = "recorded"  # the name of the target, and of its backend


def verify(claim: Claim, records: list[Record], store: Store, file: Path | None = None, command: str = "") -> Cell:
    """Judges the records as one cell. Traces and evidence go to `store`, and `command` reproduces its findings."""
    facts: dict[str, Any] = {"workload": file.stem if file else NAME, "target": TARGET, "backend": TARGET}
    facts |= {"precision": claim.precision, "artifacts": claim.artifacts, "own_artifact": bool(claim.weights)}
    folder = file.absolute().parent if file else Path.cwd()

    def judged(loaded: Loaded) -> Cell:
        cells = []
        with scratch_folder() as scratch:
            for inputs in readings(Inputs(claim.case(loaded.family, records), scratch, loaded.family), records):
                evidence = examine(claim, records, inputs, loaded, store, folder, **facts)
                evidence = evidence.model_copy(update={"reproduce": command})
                cell = judge_cell(evidence, store.trace)
                cells.append(cell.model_copy(update={"evidence": store.add_evidence(evidence)}))
                if cell.status != "fail":
                    break
        return cells[-1] if cells[-1].status == "pass" else cells[0]

    try:
        return with_loaded(claim, judged)
    except CannotMeasure as error:
        return Cell(**facts, status="error", reason=str(error))


def verify_file(claim: Claim, file: Path, store: Store, label: str | None, command: str) -> Run:
    """Stores the cell as a run. It has no commit, since a log does not say what code made it."""
    records = from_file(file)
    store.prepare()
    cell = verify(claim, records, store, file, command)
    suite = SuiteInfo(name=os.path.relpath(file), recorded=True, workloads=[cell.workload], targets=[TARGET])
    digest = cache.digest(cell.workload_digest, claim.precision, cache.file_digest(file))
    run = provenance.new_run(suite, Revision(id=digest, suite_digest=digest), label, cells=[cell])
    store.add(run)
    return run
