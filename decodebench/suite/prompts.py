"""Turns a row with a prompt or a chat into an item."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import UsageError
from ..plan import Item
from ..support.validation import suggest

LONGEST_PROMPT_CHARACTERS = 100_000
LONGEST_ID_CHARACTERS = 200
ROLES = ("system", "developer", "user", "assistant", "tool")
# A server hands these to the template, so without them the reference would answer another prompt.
TEMPLATE_ARGUMENTS = ("tools", "documents", "chat_template_kwargs")


def prompt_item(row: Mapping[str, Any], where: str, default_id: str) -> Item:
    """The item of a row with `prompt` (text or token ids) or `messages`, and perhaps an `id`.

    Keys that have no bearing on the prompt are ignored. A bad row raises a UsageError that starts with `where`.
    """
    prompt, messages = row.get("prompt"), row.get("messages")
    try:
        name = item_id(row, default_id)
        if prompt is not None and messages is not None:
            raise ValueError("it has both `prompt` and `messages`; remove one")
        if isinstance(prompt, list) and prompt and isinstance(prompt[0], dict) and "role" in prompt[0]:
            messages = prompt
        if messages is None:
            return Item(name, where, prompt=_prompt(prompt))
        if passed := [key for key in TEMPLATE_ARGUMENTS if row.get(key)]:
            raise ValueError(f"`{passed[0]}` cannot be passed to the template; give the prompt's token ids as `prompt`")
        return Item(name, where, messages=_messages(messages))
    except ValueError as error:
        raise UsageError(f"{where}: {error}") from None


def item_id(row: Mapping[str, Any], default: str) -> str:
    """The row's `id` as text, if it has one. Raises ValueError for one that cannot name an item."""
    written = row.get("id")
    if written is None or written == "":
        return default
    if type(written) not in (str, int) or not str(written).strip() or not str(written).isprintable():
        raise ValueError(f"`id` should be a line of text or a whole number, not {written!r:.40}")
    if len(str(written)) > LONGEST_ID_CHARACTERS:
        raise ValueError(f"`id` is longer than the limit of {LONGEST_ID_CHARACTERS} characters")
    return str(written)


def repeated_ids(items: Iterable[Item]) -> list[str]:
    """A message for each item whose id an earlier one has."""
    first: dict[str, Item] = {}
    return [
        f"{item.where}: the id {item.id!r} also names {first[item.id].where}; give each row an `id` of its own"
        for item in items
        if first.setdefault(item.id, item) is not item
    ]


def _prompt(written: Any) -> str | list[int]:
    if isinstance(written, str):
        check_text(written)
        return written
    if not isinstance(written, list | tuple) or not all(type(each) is int for each in written):
        raise ValueError("no `messages`, and no `prompt` that is text or a list of token ids")
    if not written:
        raise ValueError("a prompt of token ids needs at least one")
    if len(written) > LONGEST_PROMPT_CHARACTERS:
        raise ValueError(f"longer than the limit of {LONGEST_PROMPT_CHARACTERS:,} tokens")
    return list(written)


def _messages(written: Any) -> list[dict[str, Any]]:
    if not isinstance(written, list | tuple) or not written:
        raise ValueError(f"`messages` should be a list of at least one `role` with its `content`, not {written!r:.40}")
    messages = [_message(each, f"messages[{at}]") for at, each in enumerate(written)]
    values = (value for each in messages for key, value in each.items() if key != "role")
    try:
        check_text("".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in values))
    except TypeError as error:
        raise ValueError(f"`messages` may hold only what JSON can: {error}") from None
    return messages


def _message(written: Any, key: str) -> dict[str, Any]:
    """Validates one chat message. Keys such as `name` and `tool_calls` are kept for the template, unless null."""
    if not isinstance(written, Mapping) or "role" not in written:
        raise ValueError(f"{key} should have a `role` and its `content`, not {written!r:.60}")
    role, content = written["role"], written.get("content")
    if role not in ROLES:
        raise ValueError(f"{key}.role: there is no role {role!r:.40}; {suggest(str(role)[:40], ROLES)}")
    match content:
        case [{"type": "text", "text": str(text)}]:  # as OpenAI's clients may write it
            content = text
        case None if written.get("tool_calls"):
            content = ""
        case list():
            raise ValueError(f"{key}.content: of a list of parts, only a single text is read; write it as one text")
    if not isinstance(content, str):
        raise ValueError(f"{key}.content should be text, not {content!r:.40}")
    others = {name: written[name] for name in sorted(written.keys() - {"role", "content"}) if written[name] is not None}
    return {"role": role, "content": content, **others}


def check_text(text: str) -> None:
    if len(text) > LONGEST_PROMPT_CHARACTERS:
        raise ValueError(f"longer than the limit of {LONGEST_PROMPT_CHARACTERS:,} characters")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"the text holds {text[error.start]!a}, which is half of a character; remove it") from None
