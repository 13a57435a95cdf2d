"""Boundary values for options: a limit that is just reached, or a rule that spans the whole context."""

from typing import Any

from .trials import Ground

LONGEST_FILL = 64  # the most new tokens to generate to reach the end of the context


def edges_of(ground: Ground, inputs: list[Any], options: dict[str, Any], width: int) -> dict[str, list[Any]]:
    """Boundary values by option, given the trial's prompts (at most `width` tokens long) and its length limit."""
    new, token, beams = options["max_new_tokens"], ground.likely[0], options.get("num_beams", 1)
    room = ground.family.context - width
    edges: dict[str, list[Any]] = {
        "max_new_tokens": [room] if room <= LONGEST_FILL and not ground.clips else [],
        "min_new_tokens": [new, new - 1],
        "min_length": [width, width + 1, width + new],
        "no_repeat_ngram_size": [width, width + 1, width + new - 1],
        "num_return_sequences": [beams] * (beams > 1),
        "top_k": [beams, ground.family.vocabulary],
        "exponential_decay_length_penalty": [[0, 3.0], [new - 1, 3.0]],
        "begin_suppress_tokens": [[token, *ground.eos]],
    }
    if not ground.clips:
        prompt = min(inputs, key=len)
        phrases = [[*start, each] for start in (prompt, prompt[-1:]) for each in ground.likely[:2]]
        edges |= {
            "bad_words_ids": [[[*start, each] for each in ground.likely] for start in (prompt, prompt[-1:])],
            "sequence_bias": [[[phrase, 20.0]] for phrase in phrases],
            "eos_token_id": [[token, prompt[-1]], [token, prompt[0]]],
            "pad_token_id": [prompt[0], prompt[-1]],
            "encoder_no_repeat_ngram_size": [len(prompt), width],
            "prefill_chunk_size": [1, width - 1, width],
            "prompt_lookup_num_tokens": [1, new, new + 1],
        }
    return {name: usable for name, values in edges.items() if (usable := list(filter(None, values)))}
