"""Further draws of sampled batches, to test the sampler's odds on."""

from collections.abc import Sequence

from ..errors import Fault, Unsupported
from ..families.inputs import Inputs
from ..schema import Trace
from ..schema.paths import replayed_part
from ..support import cache
from .probing import Probing
from .reference import GREEDY, Output, Reference, Wanted, with_options
from .replaying import replay

# A cell draws fewer tokens the costlier they are, so that its cost is about constant and never depends on a clock.
TOKEN_BYTES, FEWEST_TOKENS, MOST_TOKENS = 2e11, 256, 4096
BYTES_A_SCORE = 1000  # sorting and cutting one score takes as long as reading this much of the weights
CALL_TOKENS, ENCODER_TOKENS = 4, 32  # what a call and an encoder cost, in tokens
PROMPT_TOKENS_A_TOKEN = 8  # a prompt is read in one pass
ENOUGH_INFORMATION = 1.0  # for each token of the budget; with that much, drawing stops early
LOOKS = 4


def draw_budget(inputs: Inputs, written: int | None) -> float:
    """Each segment's share of the tokens to draw."""
    if not inputs.case.options.do_sample:
        return 0
    a_token = max(inputs.family.checkpoint.weight_bytes, BYTES_A_SCORE * inputs.family.vocabulary)
    usual = min(max(TOKEN_BYTES // a_token, FEWEST_TOKENS), MOST_TOKENS)
    return (usual if written is None else written) / sum(map(inputs.windows_in, inputs.segments()))


def redraw(reference: Reference, probings: Sequence[Probing]) -> None:
    """Draws more by plain calls, each with its own seed. The workload's one seed would correlate the items' draws."""
    spent = dict.fromkeys(filter(_can_be_tested, probings), 0.0)
    for look in range(1, LOOKS + 1):
        drawing = list(spent)
        for probing in drawing:
            while probing in spent and spent[probing] < probing.draw_budget * look / LOOKS:
                if _draw(probing):
                    spent[probing] += _cost_of_last_draw(probing)
                else:
                    del spent[probing]
            if probing.lost_worker:
                spent.clear()
        replay(reference, drawing)
        spent = {
            each: cost for each, cost in spent.items() if _information(each) < ENOUGH_INFORMATION * each.draw_budget
        }


def decode_greedily(reference: Reference, probings: Sequence[Probing]) -> None:
    """Decodes the sampled batches greedily and replays them, to measure the noise of the target's precision."""
    wanted, places = [], []
    for probing in (each for each in probings if "redrawn" in each.decodes[0]):
        try:
            reply = probing.session.call("time", with_options(probing.inputs.request(probing.batch), GREEDY))
        except Unsupported:
            break
        except Fault as fault:
            probing.lost_worker |= fault.timed_out
            probing.add("greedy", [Trace(error=str(fault), timed_out=fault.timed_out)] * len(probing.batch))
            break
        for (segment, decodes), item in zip(probing.segments(), reply["items"], strict=True):
            tokens = replayed_part(next(iter(item["sequences"]), []), segment.options)
            if probing.can_feed(tokens):
                wanted.append(Wanted(segment, [Output(tokens, item["prefix"])], GREEDY))
                places.append(decodes)
    for decodes, trace in zip(places, reference.replay(probings[0].inputs, wanted), strict=True):
        if trace.replays:
            decodes["greedy"] = [trace]


def _can_be_tested(probing: Probing) -> bool:
    replayed = any(trace.replays for decodes in probing.decodes for trace in decodes.get("replayed", ()))
    replayed &= not all(each.from_text for each in probing.outputs)
    return probing.sampled and replayed and probing.inputs.case.options.num_beams == 1 and not probing.emulated


def _draw(probing: Probing) -> bool:
    first, draws = probing.batch[0], len(probing.decodes[0].get("redrawn", ()))
    seed = int(cache.digest(probing.inputs.case.seed, first.item.id, first.window, draws), 16) % 2**31
    return probing.call_plainly("redrawn", seed=seed) is not None


def _cost_of_last_draw(probing: Probing) -> float:
    """The cost of the last draw, in tokens. Rows that share a call cost less than separate calls."""
    options = probing.batch[0].options
    lengths = [len(replayed_part(each, options)) for own in probing.decodes for each in own["redrawn"][-1].sequences]
    start = ENCODER_TOKENS if probing.inputs.family.has_encoder else CALL_TOKENS
    prompts = sum(len(segment.prompt) // PROMPT_TOKENS_A_TOKEN for segment in probing.batch)
    return start + prompts + sum(lengths) / max(len(lengths), 1) ** 0.5


def _information(probing: Probing) -> float:
    replays = (each for own in probing.decodes for trace in own.get("replayed", ()) for each in trace.replays)
    return sum(each.information for each in replays) / len(probing.batch)
