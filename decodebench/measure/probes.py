"""The ways in which a target decodes a batch, besides the watched one. Each does nothing unless it applies."""

import numpy as np

from ..families.requests import without_idle_options
from ..schema import Trace
from ..schema.paths import Tree, through_eos
from .instructions import decode_emulated
from .probing import Probing


def untraced(probing: Probing) -> None:
    """The plain call that users make: once, or once a sample if the batch is timed."""
    if probing.emulated:
        decode_emulated(probing)
    elif not probing.samples:
        probing.call_plainly("untraced")
    elif len(timings := probing.take_samples()) == probing.samples:
        probing.timings = timings


def alone(probing: Probing) -> None:
    """Decodes each segment without the rest of its batch."""
    case = probing.inputs.case
    if case.long_form and case.long_form.condition_on_prev_tokens and "max_length" in case.generate:
        return  # max_length counts the padding of the earlier text, so a clip has other limits alone
    if not probing.sampled and len(probing.batch) > 1:
        probing.add("alone", [probing.twin(probing.inputs.request([segment]))[0] for segment in probing.batch])


def by_ids(probing: Probing) -> None:
    """Decodes from ids, if the workload feeds embeddings."""
    if not probing.sampled and probing.inputs.case.feed == "embeds":
        probing.add("by-ids", probing.twin(probing.inputs.request(probing.batch, "ids")))


def without_idle(probing: Probing) -> None:
    """Decodes without the options that must not change tokens, such as use_cache, or length_penalty with one beam."""
    case = probing.inputs.case
    if case.idle_options and not (probing.emulated or probing.outputs[0].baked_limit):
        request = without_idle_options(probing.inputs.request(probing.batch), case)
        probing.add("without-idle", probing.twin(request))


def streamed(probing: Probing) -> None:
    """Asks a server for a streamed reply."""
    if probing.read:
        probing.call_plainly("untraced", way="streamed")


def forced(probing: Probing) -> None:
    """Teacher-forces the target along the checkpoint's tokens, on one row, unless its trace has those scores."""
    paths, needed = [], []
    for (segment, trace, expected), decodes in zip(probing.compared(), probing.decodes, strict=True):
        expected = next((each for each in decodes.get("checkpoint", ()) if each.sequences), expected)
        path = through_eos(expected.sequences[0], segment.options) if expected else []
        paths.append(path if probing.can_feed(path) else [])
        strayed = Tree(trace).along(paths[-1]) is None or _other_beam_scores(trace, expected)
        needed.append(bool(paths[-1] and trace.steps) and not trace.error and strayed)
    if any(needed):
        traces, _ = probing.trace(probing.inputs.request(probing.batch), paths)
        probing.lost_worker = False  # users never make this call, so losing the worker here does not count
        probing.add("forced", [trace if is_needed else None for trace, is_needed in zip(traces, needed, strict=True)])


def _other_beam_scores(trace: Trace, expected: Trace | None) -> bool:
    """Whether the best beam's score differs. Forcing one row then shows if the model or the search is at fault."""
    if not (expected and expected.scores and trace.scores):
        return False
    return not np.isclose(trace.scores[0] or 0, expected.scores[0] or 0, rtol=1e-3)


TWINS = (alone, by_ids, without_idle, streamed)
