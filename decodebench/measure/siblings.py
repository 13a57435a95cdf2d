"""Siblings: derived prompts that begin as an item's does. They expose a stale cache, and add evidence."""

from collections.abc import Callable
from dataclasses import replace

from ..families.as_given import Served
from ..families.inputs import Segment
from ..plan import Item
from ..schema.paths import best
from .probing import Decoded

MOST_SIBLINGS = 4  # for each item, when the evidence suggests a fault
FOLLOW_UP = "say more."


def siblings_of(decoded: Decoded, number: int) -> list[Segment] | None:
    """The batch with each prompt's last token replaced by its output's `number`-th distinct one. None if it has none.

    A server that is given text gets a word added instead, since it may take no ids.
    """
    family = decoded.inputs.family

    def sibling(segment: Segment, output: list[int]) -> Segment | None:
        if isinstance(decoded.inputs, Served) and not isinstance(segment.item.prompt, list):
            words = list(dict.fromkeys(family.shown_text(output).split()))[number - 1 :]
            if not words:
                return None
            return _of_item(
                decoded, segment, _with_word(segment.item, words[0]), f"with {words[0]!r:.40} added to its prompt"
            )
        tokens = [
            each for each in dict.fromkeys(output) if each not in (segment.prompt[-1], segment.options.pad_token_id)
        ]
        if len(segment.prompt) < 2 or len(tokens) < number:
            return None
        ids = [*(token or 0 for token in segment.prompt[:-1]), tokens[number - 1]]
        what = f"with token {ids[-1]} in place of the prompt's last"
        return _of_item(decoded, segment, replace(segment.item, prompt=ids, messages=None), what)

    return _each(decoded, sibling, number)


def second_turns(decoded: Decoded) -> list[Segment] | None:
    """Each chat with the target's reply and a further message. None unless all are chats that can go on."""

    def second_turn(segment: Segment, output: list[int]) -> Segment | None:
        messages = segment.item.messages
        if not messages or messages[-1]["role"] != "user":
            return None
        reply = {"role": "assistant", "content": decoded.inputs.family.shown_text(output)}
        item = replace(segment.item, messages=[*messages, reply, {"role": "user", "content": FOLLOW_UP}])
        return _of_item(decoded, segment, item, "in a second turn")

    return _each(decoded, second_turn, MOST_SIBLINGS + 1)


def _each(decoded: Decoded, make: Callable[[Segment, list[int]], Segment | None], window: int) -> list[Segment] | None:
    found = []
    for segment, trace in zip(decoded.batch, decoded.outputs, strict=True):
        output = best(trace, segment.options)
        made = make(segment, output) if decoded.can_feed(output) and not segment.own_ids else None
        if made is None:
            return None
        found.append(replace(made, window=window))
    return found


def _with_word(item: Item, word: str) -> Item:
    if not item.messages:
        return replace(item, prompt=f"{item.prompt} {word}")
    *earlier, last = item.messages
    return replace(item, messages=[*earlier, last | {"content": f"{last['content']} {word}"}])


def _of_item(decoded: Decoded, segment: Segment, item: Item, what: str) -> Segment | None:
    """The segment for a changed item. None if the model does not accept it."""
    family = decoded.inputs.family
    try:
        prompt, _ = family.prompt(item, decoded.inputs.case.generate)
    except ValueError:
        return None
    if len(prompt) + segment.options.max_new_tokens > family.context:
        return None
    return replace(segment, item=item, prompt=prompt, sibling=what, own_prompt=None, own_text=None)
