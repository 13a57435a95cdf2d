"""Printing results. Everything is plain text, since it holds users' names and models' output."""

from rich.console import Console
from rich.text import Text

from ..support.text import visible

MOST_SHOWN = 3  # faults of one cell; the rest are in the JSON and the dashboard
PIPE_WIDTH = 160


def console_on(stderr: bool) -> Console:
    console = Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(visible(text), style)
