"""A cell's latency: the samples of the worker that decoded it, and those of any further processes."""

from itertools import groupby

from ..schema import Latency, Samples
from .bench import Bench
from .decoding import Decoding, Examining
from .latency import samples_of


def latency_after(decoding: Decoding, bench: Bench, examiner: Examining) -> Latency | None:
    """None if a timed call failed, or if the time would not be that of the target's device."""
    timed, facts = decoding.timed, decoding.facts
    if not timed.complete:
        return None
    if strays := facts.placement.strays:
        decoding.notes.append(f"no time is given, since it would not be the GPU's: {strays}")
        return None
    emulated, processes = facts.placement.emulated, [timed.first_process(facts.load_s)]
    for _ in range(0 if emulated else bench.plan.timing.processes - 1):
        bench.sessions.close()
        if not (samples := _time_in_a_new_process(decoding, examiner)):
            return None
        processes.append(samples)
    return timed.latency(processes, emulated)


def _time_in_a_new_process(decoding: Decoding, examiner: Examining) -> Samples | None:
    """Times each batch after one warm-up decode, and examines all the outputs too. None if a call failed."""
    repeats, probings = [], decoding.timed.probings
    for probing in probings:
        probing.session = decoding.session(probing.batch)
        repeats.append(probing.take_samples() if probing.call_plainly("untraced") else [])
        if len(repeats[-1]) < probing.samples:
            break
    for _, alike in groupby(probings[: len(repeats)], lambda each: each.inputs):
        examiner.examine_new_calls(list(alike))
    return None if len(repeats[-1]) < probing.samples else samples_of(repeats, probing.session.facts["load_s"])
