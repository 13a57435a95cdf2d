"""Progress bars and notices, on stderr."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

REPORT_EVERY_S = 30.0

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TimeElapsedColumn(),
    console=console,
    transient=True,
    refresh_per_second=2,  # the host stays all but idle while a worker is timed
    disable=not console.is_terminal,
)
_changing = threading.Lock()
_counting = ContextVar("counting", default=True)


def notice(text: str) -> None:
    console.print(text, soft_wrap=True)


@contextmanager
def without_bars() -> Iterator[None]:
    """Hides this thread's counted bars, for steps too quick to watch. Work of unknown length is still shown."""
    before = _counting.set(False)
    try:
        yield
    finally:
        _counting.reset(before)


@contextmanager
def bar(description: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yields a function that advances the bar. Without a terminal, a line now and then says how far the work is."""
    if total is not None and not _counting.get():
        yield lambda amount=1: None
        return
    ended = threading.Event()
    with _changing:
        task = _bars.add_task(description, total=total)
        _bars.start()
    if not console.is_terminal:
        if total is None:
            notice(f"{description}…")
        threading.Thread(target=_report_until, args=[ended, task], daemon=True).start()
    try:
        yield lambda amount=1: _bars.advance(task, amount)
    finally:
        ended.set()
        with _changing:
            _bars.remove_task(task)
            if not _bars.tasks:
                _bars.stop()


def _report_until(ended: threading.Event, task_id: TaskID) -> None:
    while not ended.wait(REPORT_EVERY_S):
        for task in (each for each in _bars.tasks if each.id == task_id):
            done = "" if task.total is None else f"{int(task.completed)} of {int(task.total)}, "
            notice(f"{task.description}: {done}{task.elapsed or 0:.0f} s so far")
