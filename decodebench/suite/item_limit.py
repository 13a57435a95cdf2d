"""The limit on a workload's items, applied before more than that many are read into memory."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from ..errors import UsageError

MOST_ITEMS = 100_000

T = TypeVar("T")

# Just enough TOML syntax to count prompts. Strings and comments are matched so that their contents are skipped.
_TOML = re.compile(
    r"""(?P<table>^[ \t]*\[\[[ \t]*["']?workloads\b[^\n\]]*\.[ \t]*["']?prompts["']?[ \t]*\]\])
    | (?P<list>["']?\bprompts["']?[ \t]*=[ \t]*\[)
    | "{3}(?:[^"\\]++|\\.|"(?!""))*+"{3,5} | '{3}.*?'{3,5} | "(?:[^"\\\n]++|\\.)*+" | '[^'\n]*' | \#[^\n]*
    | (?P<open>[\[{]) | (?P<close>[\]}]) | (?P<comma>,)""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def within_limit(rows: Iterable[T], whose: str) -> list[T]:
    """All the rows, or a UsageError as soon as there is one too many. `whose` names them in the message."""
    taken = list(islice(rows, MOST_ITEMS + 1))
    if len(taken) > MOST_ITEMS:
        raise _too_many(whose)
    return taken


def check_inline_prompts(toml: str, name: str) -> None:
    """Refuses a suite that itself lists too many prompts, since parsing millions would take minutes."""
    if toml.count(",") <= MOST_ITEMS and toml.count("[[") <= MOST_ITEMS:
        return
    counts, counted, depth = Counter[object](), object(), 0  # the depth within a list of prompts
    for match in _TOML.finditer(toml):
        if match.lastgroup == "table":
            counted = match[0].strip()
            counts[counted] += 1
        elif match.lastgroup == "list" and not depth:
            counted, depth = match.start(), 1
        elif match.lastgroup in ("list", "open", "close") and depth:
            depth += -1 if match.lastgroup == "close" else 1
        elif match.lastgroup == "comma" and depth == 1:
            counts[counted] += 1
        if counts[counted] > MOST_ITEMS:
            line = toml.count("\n", 0, match.start()) + 1
            raise _too_many(f"{name}, line {line}: the workload")


def _too_many(whose: str) -> UsageError:
    return UsageError(f"{whose} has more than the limit of {MOST_ITEMS:,} items; split it")
