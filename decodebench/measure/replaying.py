"""The reference along the target's own tokens, and further draws of a sampled batch to replay."""

from typing import Any

from ..errors import Fault, Unsupported
from ..families.inputs import Inputs, Segment
from ..schema import Trace
from ..schema.paths import replayed_part, with_final_eos
from ..support import cache
from .probing import Probing
from .reference import with_options

# Beyond those that the judge knows: options that only change each step's scores, and so can be replayed.
REPLAYABLE = {
    *("sequence_bias", "exponential_decay_length_penalty", "min_p", "top_h", "typical_p", "epsilon_cutoff"),
    *("eta_cutoff", "encoder_repetition_penalty", "encoder_no_repeat_ngram_size", "remove_invalid_values"),
    *("cache_implementation", "low_memory", "prompt_lookup_num_tokens"),
}
PLAIN_CALLS = ("untraced", "redrawn")
GREEDY = {"do_sample": False, "num_return_sequences": 1}

# A cell's budget of tokens falls with the model's size, so that it costs about the same, and never depends on a clock.
TOKEN_BYTES, FEWEST_TOKENS, MOST_TOKENS = 2e11, 256, 4096
CALL_TOKENS, ENCODER_TOKENS = 4, 32  # what a call and an encoder cost, in tokens
ENOUGH_INFORMATION = 1.0  # for each token of the budget; with that much, drawing stops early
LOOKS = 4


def draw_budget(inputs: Inputs, written: int | None) -> float:
    """Each segment's share of the tokens to draw."""
    if not inputs.case.options.do_sample:
        return 0
    usual = min(max(TOKEN_BYTES // inputs.family.checkpoint.weight_bytes, FEWEST_TOKENS), MOST_TOKENS)
    return (usual if written is None else written) / sum(map(inputs.windows_in, inputs.segments()))


def replay(probing: Probing) -> None:
    """Every sequence that the target returned and that has no replay yet."""
    if not set(probing.inputs.case.unjudged_options) <= REPLAYABLE:
        return
    replays: list[Trace | None] = []
    for segment, decodes in zip(probing.batch, probing.decodes, strict=True):
        outputs = _not_replayed(probing, segment, decodes)
        changes = {"num_beams": 1} if _sampled_without_beams(segment, decodes["traced"][0]) else {}
        replays.append(probing.reference.replay(probing.inputs, segment, outputs, **changes) if outputs else None)
    probing.add("replayed", replays)


def _sampled_without_beams(segment: Segment, trace: Trace) -> bool:
    """As Whisper does in some releases. Its processors then get logits, where beams give them log-probabilities."""
    asked = segment.options.do_sample and segment.options.num_beams > 1
    return asked and bool(trace.steps) and all(step.kept is None for step in trace.steps)


def redraw(probing: Probing) -> None:
    """Plain calls, each with a seed of its own. The workload's one seed would tie all items' draws together."""
    replayed = any(trace.replays for decodes in probing.decodes for trace in decodes.get("replayed", ()))
    if not (probing.sampled and replayed) or probing.inputs.case.options.num_beams > 1 or probing.emulated:
        return
    first, spent, draws = probing.batch[0], 0.0, 0
    for look in range(1, LOOKS + 1):
        failed = False
        while spent < probing.draw_budget * look / LOOKS and not failed:
            seed = int(cache.digest(probing.inputs.case.seed, first.item.id, first.window, draws), 16) % 2**31
            failed = probing.call_plainly("redrawn", seed=seed) is None
            spent, draws = spent + _cost_of_last_draw(probing), draws + 1
        replay(probing)
        if failed or _information(probing) >= ENOUGH_INFORMATION * probing.draw_budget:
            return


def decode_greedily(probing: Probing) -> None:
    """A sampler without its draws, which shows the noise of its precision."""
    if not (probing.reduced_precision and "redrawn" in probing.decodes[0]):
        return
    try:
        reply = probing.session.call("time", with_options(probing.inputs.request(probing.batch), GREEDY))
    except Unsupported:
        return
    except Fault as fault:
        probing.lost_worker |= fault.timed_out
        probing.add("greedy", [Trace(error=str(fault), timed_out=fault.timed_out)] * len(probing.batch))
        return
    replays: list[Trace | None] = []
    for segment, item in zip(probing.batch, reply["items"], strict=True):
        tokens = replayed_part(next(iter(item["sequences"]), []), segment.options)
        outputs = [{"tokens": tokens, "prefix": item["prefix"], "with_rows": True}]
        trace = (
            probing.reference.replay(probing.inputs, segment, outputs, **GREEDY) if probing.can_feed(tokens) else None
        )
        replays.append(trace if trace and trace.replays else None)
    probing.add("greedy", replays)


def _not_replayed(probing: Probing, segment: Segment, decodes: dict[str, list[Trace]]) -> list[dict[str, Any]]:
    options, rules = segment.options, probing.inputs.case.long_form
    if any(trace.restarted for traces in decodes.values() for trace in traces):
        return []
    done = {(str(each.prefix), str(each.tokens)) for trace in decodes.get("replayed", ()) for each in trace.replays}
    probes = ["traced", "alone", "by-ids", "without-idle", *PLAIN_CALLS]
    if options.num_beams > 1:
        probes.append("reference")  # for the score that the target's beams are to match
    elif (reference := next(iter(decodes.get("reference", ())), None)) and not (rules and rules.needs_confidence):
        # Its own trace already has the scores along its tokens.
        done |= {
            (str(prefix), str(replayed_part(each, options)))
            for each in reference.sequences
            for prefix in (reference.prefix, None)
        }
    outputs = []
    for probe in probes:
        for trace in decodes.get(probe, ()):
            if probe in PLAIN_CALLS and probing.inputs.family.plain_call_omits_eos:
                trace = with_final_eos(trace, options)
            for sequence in trace.sequences:
                tokens = replayed_part(sequence, options)
                if (str(trace.prefix), str(tokens)) not in done and probing.can_feed(tokens):
                    done.add((str(trace.prefix), str(tokens)))
                    outputs.append({"tokens": tokens, "prefix": trace.prefix, "with_rows": probe != "redrawn"})
    return outputs


def _cost_of_last_draw(probing: Probing) -> float:
    """Rows that share a call cost less than as many calls."""
    options = probing.batch[0].options
    lengths = [len(replayed_part(each, options)) for own in probing.decodes for each in own["redrawn"][-1].sequences]
    start = ENCODER_TOKENS if probing.inputs.family.has_encoder else CALL_TOKENS
    return start + sum(lengths) / max(len(lengths), 1) ** 0.5


def _information(probing: Probing) -> float:
    replays = (each for own in probing.decodes for trace in own.get("replayed", ()) for each in trace.replays)
    return sum(each.information for each in replays) / len(probing.batch)
