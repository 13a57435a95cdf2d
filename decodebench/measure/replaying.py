"""Replays outputs under the reference, and adds the reference's own decodes."""

from collections.abc import Iterable, Sequence

from ..families.inputs import Segment
from ..plan import Case
from ..schema import Trace
from ..schema.paths import replayed_part, with_final_eos
from .probing import Decoded, Decodes
from .reference import Output, Reference, Wanted

# Options beyond those that the judge knows, which only change each step's scores and so can be replayed.
REPLAYABLE = {
    *("sequence_bias", "exponential_decay_length_penalty", "min_p", "top_h", "typical_p", "epsilon_cutoff"),
    *("eta_cutoff", "encoder_repetition_penalty", "encoder_no_repeat_ngram_size", "remove_invalid_values"),
    *("cache_implementation", "low_memory", "prompt_lookup_num_tokens"),
}
OF_THE_REFERENCE = ("reference", "checkpoint")
PLAIN_CALLS = ("untraced", "redrawn")
TOKENS_A_REPLAY = 8192  # of prompts and outputs; more would only wait in memory


def can_replay(case: Case) -> bool:
    return set(case.unjudged_options) <= REPLAYABLE


def fill_a_replay(segments: Iterable[Segment]) -> bool:
    """Whether these are enough to be replayed together."""
    return sum(len(each.prompt) + each.options.max_new_tokens for each in segments) >= TOKENS_A_REPLAY


def hold_to_reference(reference: Reference, batches: Sequence[Decoded]) -> None:
    """Adds the replays of the outputs, and then the reference's own decodes, which a replay may already show."""
    # Beams are replayed last: their replay cannot replace the reference's search, whose result is replayed too.
    replay(reference, [each for each in batches if each.batch[0].options.num_beams == 1])
    for decoded in batches:
        for segment, decodes in decoded.segments():
            if not segment.options.do_sample and "reference" not in decodes:
                replays = [each for trace in decodes.get("replayed", ()) for each in trace.replays]
                decodes["reference"] = [reference.trace(decoded.inputs, segment, replays)]
    replay(reference, batches)


def replay(reference: Reference, batches: Sequence[Decoded]) -> None:
    """Replays every sequence that the target returned and that has no replay yet. All batches are of one case."""
    if not batches or not can_replay(batches[0].inputs.case):
        return
    wanted, places = [], []
    for decoded in batches:
        for (segment, decodes), output in zip(decoded.segments(), decoded.outputs, strict=True):
            if any(trace.restarted for traces in decodes.values() for trace in traces):
                decodes.pop("replayed", None)  # several loops made those tokens
            elif outputs := _not_replayed(decoded, segment, decodes):
                changes = {"num_beams": 1} if _sampled_without_beams(segment, output) else {}
                wanted.append(Wanted(segment, outputs, changes))
                places.append(decodes)
    for decodes, trace in zip(places, reference.replay(batches[0].inputs, wanted), strict=True):
        decodes.setdefault("replayed", []).append(trace)


def _sampled_without_beams(segment: Segment, trace: Trace) -> bool:
    """Whether the library sampled without beams, as some Whisper releases do. Processors then get raw logits."""
    asked = segment.options.do_sample and segment.options.num_beams > 1
    return asked and bool(trace.steps) and all(step.kept is None for step in trace.steps)


def _not_replayed(decoded: Decoded, segment: Segment, decodes: Decodes) -> list[Output]:
    options, given = segment.options, _given_by_the_reference(decoded, segment, decodes)
    if any(trace.error for trace in decodes.get("replayed", ())):
        return []
    _drop_replays(decodes, given)
    replays = (each for trace in decodes.get("replayed", ()) for each in trace.replays)
    done = given | {_key(each.prefix, each.tokens) for each in replays}
    probes = ["traced", "alone", "by-ids", "without-idle", *PLAIN_CALLS]
    if "forced" in decodes:
        probes.append("checkpoint")  # whose tokens the target was forced along
    if options.num_beams > 1:
        probes.append("reference")  # for the score that the target's beams are to match
    outputs, omits_eos = [], decoded.inputs.family.plain_call_omits_eos
    for probe in probes:
        for trace in decodes.get(probe, ()):
            if probe in PLAIN_CALLS and omits_eos:
                trace = with_final_eos(trace, options)
            for sequence in trace.sequences:
                tokens = replayed_part(sequence, options)
                blurred = options.num_beams > 1 and (decoded.inputs.case.blurs_stops or probe in OF_THE_REFERENCE)
                any_stop = omits_eos or (blurred and tokens[-1:] == options.eos_token_id[:1])
                if _key(trace.prefix, tokens) not in done and decoded.can_feed(tokens):
                    done.add(_key(trace.prefix, tokens))
                    outputs.append(Output(tokens, trace.prefix, probe != "redrawn", any_stop))
    return outputs


def _given_by_the_reference(decoded: Decoded, segment: Segment, decodes: Decodes) -> set[str]:
    """The sequences that need no replay, since the reference's own trace has the scores along them."""
    rules = decoded.inputs.case.long_form
    if segment.options.num_beams > 1 or (rules and rules.needs_confidence):
        return set()
    return {
        _key(prefix, replayed_part(sequence, segment.options))
        for trace in decodes.get("reference", ())
        for sequence in trace.sequences
        for prefix in (trace.prefix, None)
    }


def _drop_replays(decodes: Decodes, keys: set[str]) -> None:
    if not keys:
        return
    for trace in decodes.pop("replayed", []):
        if kept := [each for each in trace.replays if _key(each.prefix, each.tokens) not in keys]:
            decodes.setdefault("replayed", []).append(Trace(replays=kept))


def _key(prefix: Iterable[int] | None, tokens: Iterable[int]) -> str:
    return str((prefix, tokens))
