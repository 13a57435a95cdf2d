"""Freezes the reference: decodes every item with it, and writes its pins and tokens beside the suite."""

import tempfile
from contextlib import closing
from pathlib import Path

from .. import runner
from ..errors import CannotMeasure, UsageError
from ..judge.evidence import best
from ..measure.reference import Reference
from ..measure.workloads import Prepared, Segment
from ..suite import accepted
from ..suite.accepted import Accepted, Decode
from ..suite.file import Suite
from ..suite.items import read_items
from ..support import progress


def accept(suite: Suite) -> Accepted:
    if suite.built_in:
        raise UsageError(f"{suite.name} is a built-in suite; `decodebench init` writes one of your own to accept")
    inputs = {name: read_items(suite, name) for name in suite.workloads}
    with (
        tempfile.TemporaryDirectory(prefix="decodebench-") as scratch,
        closing(Reference(suite, afresh=True)) as reference,
    ):
        decodes = []
        for workload in runner.prepare(suite, inputs, Path(scratch)).values():
            if isinstance(workload, CannotMeasure):
                raise workload
            if workload.rules.do_sample:
                continue  # held to invariants only
            with progress.bar(f"Decoding {workload.name} with the reference"):
                decodes += [_decode(reference, workload, each) for batch in workload.batches() for each in batch]
        result = Accepted(pins=reference.exact_pins(), decodes=decodes)
    accepted.write(suite, result)
    return result


def _decode(reference: Reference, workload: Prepared, segment: Segment) -> Decode:
    trace = reference.trace(workload, segment)
    if trace.error:
        raise CannotMeasure(f"the reference could not decode item {segment.item.id} of {workload.name}: {trace.error}")
    return Decode(
        workload=workload.name,
        item=segment.item.id,
        key=accepted.key_of(workload, segment),
        text=workload.checkpoint.text(best(trace, segment.rules)),
        prefix=trace.prefix,
        sequences=trace.sequences,
    )
