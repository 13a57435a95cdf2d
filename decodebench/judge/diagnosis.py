"""Why tokens or scores differ from the reference's, as far as the probes show it or rule it out."""

from ..schema import Probe, Trace
from ..schema.paths import Tree, through_eos
from .drift import row_pairs
from .evidence import Evidence
from .regrets import choices_of, first_beyond_tolerance

BISECT = "`decodebench bisect` finds the release or commit that brought it."
ROUNDING_REACH = 3  # times the tolerance for a mean: an error beyond that is not a matter of precision
SOUND_START = 8  # tokens; a fault that only begins after so many depends on the position


def diagnose(evidence: Evidence) -> dict[str, str]:
    """A finding's `cause` and `fix`."""
    cause, fix = _by_twins(evidence) or _by_scores(evidence) or _by_ending(evidence) or _unknown(evidence)
    return {"cause": cause + _where_it_begins(evidence), "fix": fix}


def diagnose_spread(times_the_tolerance: float) -> dict[str, str]:
    """The `cause` and `fix` for errors that are small one by one, but too many together."""
    if times_the_tolerance <= ROUNDING_REACH:
        return {
            "cause": "The errors are small and everywhere, as with rounding, but larger than this precision's.",
            "fix": "Give the file that ships as `artifact`, or declare the precision of its arithmetic. If that is "
            "right, quantise with finer scales, or keep more layers in float.",
        }
    return {
        "cause": "Many choices are off by far more than rounding explains, as with sampling or a wrong forward pass.",
        "fix": f"Check that the temperature is 0, and then the weights, the cache's type and the positions. {BISECT}",
    }


def _by_ending(evidence: Evidence) -> tuple[str, str] | None:
    wrong = first_beyond_tolerance(evidence, evidence.trace)
    if wrong is None or wrong.token not in evidence.options.eos_token_id:
        return None
    if wrong.best in evidence.options.eos_token_id:
        return "It stops where it should, but returns another stop token than it chose.", "Return the chosen token."
    return (
        f"The reply is cut short: it is right for {wrong.step} tokens, and ends where the model would go on.",
        "Check the limits on its length and its context, and any stop strings or stop tokens of the loop's own.",
    )


def _where_it_begins(evidence: Evidence) -> str:
    """A sentence on where a late fault begins. It names a nearby power of two, where windows and caches often end."""
    wrong = first_beyond_tolerance(evidence, evidence.trace)
    steps = [_parting_step(evidence, evidence.trace), wrong.step if wrong else None]
    step = min((each for each in steps if each is not None), default=0)
    if step < SOUND_START or (wrong and wrong.step == step and wrong.token in evidence.options.eos_token_id):
        return ""
    position = len(evidence.prompt) + step - 1
    edge = 1 << (position + 1).bit_length() - 1
    return f" It begins at position {position}" + (f", just past {edge}." if position - edge <= edge // 8 else ".")


def _by_twins(evidence: Evidence) -> tuple[str, str] | None:
    if _is_sound(evidence, "alone"):
        return (
            "The item is right alone, so the fault comes with batching, and not from the weights.",
            "Check the attention mask, and that positions are counted from it.",
        )
    if _is_sound(evidence, "by-ids"):
        return (
            "The same prompt is right when it is fed as ids, so the fault is in the path that takes embeddings.",
            "Pass input_ids beside inputs_embeds.",
        )
    return None


def _by_scores(evidence: Evidence) -> tuple[str, str] | None:
    trace, beams = evidence.trace, evidence.options.num_beams > 1
    if next(row_pairs(evidence, trace), None) is None:
        return None
    parts_at, forced = _parting_step(evidence, trace), evidence.decode("forced")
    if parts_at is None and beams:
        return (
            "Every beam's scores match the reference's, so the model and its cache are right, and the search is not.",
            "Check how candidates are kept and ranked, the length penalty, and when the search stops.",
        )
    if parts_at is None:
        if _chose_against_its_scores(evidence):
            return (
                "Its scores match the reference's, but it returned a token that they do not rank first.",
                "Check how the next token is picked, and what changes the output after the loop.",
            )
        return None
    if beams and forced and not forced.error and _parting_step(evidence, forced) is None:
        return (
            f"On one row its scores are right, but among beams they part at step {parts_at}: "
            "the cache does not follow the beams.",
            "Reorder every cached tensor, and the mask, by each beam's parent after every step.",
        )
    if parts_at == 0:
        return (
            "The scores differ at the very first step, before any cache or search has a part: "
            "the fault is in the forward pass or a logits processor.",
            f"Check the weights, the attention mask and the conversion. {BISECT}",
        )
    return (
        f"The scores are right for the prompt and part at step {parts_at}, so the weights are loaded rightly.",
        f"Check the KV cache, the positions of new tokens, and the processors that act on them. {BISECT}",
    )


def _unknown(evidence: Evidence) -> tuple[str, str]:
    if evidence.conditions.recorded:
        return (
            "The model does not give this output for this input and these options.",
            "Check that the options and precision are those that made it, and then the loop's prompt or chat template, "
            "its defaults, its cache and its positions.",
        )
    ruled_out = []
    if evidence.decode("alone"):
        ruled_out.append("batching, since the item is wrong alone too")
    if evidence.decode("by-ids"):
        ruled_out.append("the embeddings, since ids go wrong too")
    seen = "Its scores show nothing wrong" if evidence.trace.steps else "Only tokens can be seen"
    cause = f"{seen}, so the cause is not known."
    if ruled_out:
        cause += f" Ruled out: {'; '.join(ruled_out)}."
    if evidence.trace.steps:
        return cause, BISECT
    return (
        cause,
        f"Run the same model where its scores show: a step graph, or a plugin that uses the recorder. {BISECT}",
    )


def _parting_step(evidence: Evidence, trace: Trace) -> int | None:
    """The first step whose scores are off. A token is no more wrong than they are, so the lesser tolerance applies."""
    tolerance = evidence.tolerance
    limit = tolerance.worst_regret if tolerance.reduced else tolerance.score_error
    return next((pair.step for pair in row_pairs(evidence, trace) if pair.error > limit), None)


def _is_sound(evidence: Evidence, probe: Probe) -> bool:
    twin = evidence.decode(probe)
    choices = choices_of(evidence, twin) if twin else None
    if twin is None or choices is None or _parting_step(evidence, twin) is not None:
        return False
    return all(choice.regret <= evidence.tolerance.worst_regret for choice in choices)


def _chose_against_its_scores(evidence: Evidence) -> bool:
    trace, rows = evidence.trace, Tree(evidence.trace).rows
    tokens = through_eos(trace.sequences[0], evidence.options) if trace.sequences else []
    tops = (rows[path].top if (path := tuple(tokens[:step])) in rows else [] for step in range(len(tokens)))
    return any(top and top[0][0] != token for top, token in zip(tops, tokens, strict=True))
