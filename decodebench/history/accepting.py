"""Makes a suite's accepted file: the reference's pins and tokens, and the changed outputs of targets."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress

from .. import environments
from ..compare import ChangedOutput
from ..errors import CannotMeasure, UsageError
from ..families.inputs import Inputs, Segment
from ..measure.long_clips import looped
from ..measure.reference import Reference
from ..measure.walks import reference_decodes
from ..schema import Trace
from ..schema.accepted import Accepted, AcceptedDecode, AcceptedOutput
from ..suite import Suite, accepted, planning
from ..suite.items import read_items
from ..support import progress
from ..support.scratch import scratch_folder


def readable(suite: Suite) -> Accepted | None:
    """The suite's accepted file, or None if it is missing or damaged, so that accepting again can replace it."""
    with suppress(UsageError):
        return accepted.read(suite)
    return None


def texts_of(file: Accepted | None) -> dict[tuple[str, str], str]:
    """The reference's accepted text by workload and item. A long clip's windows are joined."""
    texts: dict[tuple[str, str], str] = defaultdict(str)
    for each in file.decodes if file else ():
        texts[each.workload, each.item] += each.shown
    return dict(texts)


def to_accept(suite: Suite, before: Accepted | None = None, changed: Sequence[ChangedOutput] = ()) -> Accepted:
    """The new accepted file, unwritten: fresh reference decodes, plus changed outputs that they do not cover."""
    frozen = _frozen_reference(suite)
    kept = (each for each in (before.outputs if before else ()) if each.workload in suite.workloads)
    outputs = {(each.workload, each.target, each.item): each for each in kept}
    for change in (each for each in changed if not each.is_accepted_in(frozen)):
        place = change.model_dump(include={"workload", "target", "item", "weights"})
        outputs[change.workload, change.target, change.item] = AcceptedOutput(**place, text=change.head)
    return frozen.model_copy(update={"outputs": list(outputs.values())})


def _frozen_reference(suite: Suite) -> Accepted:
    if suite.built_in:
        raise UsageError(f"{suite.name} is a built-in suite; `decodebench init` writes one of your own to accept")
    environments.look_again()
    cases, unavailable = planning.plan_cases(suite, {name: read_items(suite, name) for name in suite.workloads})
    for reason in unavailable.values():
        raise CannotMeasure(reason)
    with (
        scratch_folder() as scratch,
        closing(Reference(planning.plan_reference(suite, None))) as reference,
    ):
        decodes = []
        for case in cases.values():
            if case.options.do_sample:
                continue  # it has no one right output
            if case.obstacle:
                continue  # its cells are skipped
            plain = Inputs(case, scratch)
            ways = filter(None, (plain, looped(plain)))  # targets differ in how they take a long clip
            with progress.bar(f"Decoding {case.name} with the reference"):
                for inputs, whole in ((way, segment) for way in ways for segment in way.segments()):
                    made = reference_decodes(reference, inputs, whole)
                    decodes += [_accepted(inputs, segment, trace) for segment, trace in made if not segment.temperature]
        return Accepted(pins=reference.exact_pins(), decodes=decodes)


def _accepted(inputs: Inputs, segment: Segment, trace: Trace) -> AcceptedDecode:
    trace, workload = inputs.spelled(trace, segment), inputs.case.name
    if trace.error:
        raise CannotMeasure(f"the reference could not decode item {segment.item.id} of {workload}: {trace.error}")
    return AcceptedDecode(
        workload=workload,
        item=segment.item.id,
        key=inputs.accepted_key(segment),
        text=trace.text,
        prefix=trace.prefix,
        sequences=trace.sequences,
    )
