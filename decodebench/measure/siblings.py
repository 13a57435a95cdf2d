"""Prompts of our own making, each an item's with another last token. They show a stale cache, and add evidence."""

from dataclasses import replace

from ..families.inputs import Segment
from ..schema.paths import best
from .probing import Decoded


def siblings_of(decoded: Decoded, number: int) -> list[Segment] | None:
    """The batch with the `number`-th distinct token of each output at its prompt's end. None if there is none."""
    found = []
    for segment, output in zip(decoded.batch, decoded.outputs, strict=True):
        taken = {segment.prompt[-1], segment.options.pad_token_id}
        tokens = [each for each in dict.fromkeys(best(output, segment.options)) if each not in taken]
        if segment.own_ids or len(segment.prompt) < 2 or len(tokens) < number or not decoded.can_feed(tokens):
            return None
        prompt = [*segment.prompt[:-1], tokens[number - 1]]
        found.append(replace(segment, prompt=prompt, window=number, sibling=True, own_prompt=None, own_text=None))
    return found
