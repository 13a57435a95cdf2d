"""A snapshot of the store. Runs are chosen by their summaries ("heads"), and only the chosen ones are read."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache as remember
from typing import Any

from ..errors import CannotMeasure
from ..schema import Run
from .files import Damaged, Store, read_run
from .summaries import RunFile, head_of

Rows = Callable[[Sequence[str]], dict[str, list[tuple[Any, ...]]]]  # columns → a row for each cell, by file name


class Listing:
    """Heads are keyed by object, because run ids can repeat: a merge keeps both of two differing files with one id.

    `rows` reads cells from the index, and `forget` makes it read the file of that name again.
    """

    def __init__(self, store: Store, files: list[RunFile], rows: Rows, forget: Callable[[str], None]) -> None:
        self.store, self._rows, self._forget = store, remember(rows), forget
        self.problems = [file.problem for file in files if file.problem]
        # Oldest first. They have no cells, so they can name a run but never stand in for it.
        self.heads = sorted((file.head for file in files if file.head), key=lambda head: (head.created, head.id))
        self._files = {id(file.head): file for file in files if file.head}
        self._whole: dict[int, Run] = {}

    def has_cells(self, head: Run) -> bool:
        return self._files[id(head)].has_cells

    def rows(self, head: Run, *columns: str) -> list[tuple[Any, ...]]:
        """The given `cell_rows.COLUMNS` for each of the run's cells. Use them to choose runs, never to judge them."""
        return self._rows(columns)[self._files[id(head)].name]

    def with_cell(self, workload: str, target: str) -> list[Run]:
        return [head for head in self.heads if (workload, target) in self.rows(head, "workload", "target")]

    def whole(self, heads: Iterable[Run]) -> list[Run]:
        """The full runs of these heads. They are cached, so a head gives the same object each time."""
        runs = []
        for head in heads:
            if id(head) not in self._whole:
                self._whole[id(head)] = self.read(head)
            runs.append(self._whole[id(head)])
        return runs

    def read(self, head: Run) -> Run:
        """Reads a full run, uncached. Raises if it changed since listing, unless an unfinished run gained cells."""
        name = self._files[id(head)].name
        try:
            run = read_run(self.store.folder / "runs" / name)
        except Damaged:
            run = None
        as_listed = {"interrupted": True, "created": head.created} if head.interrupted else {}
        if run is None or head_of(run).model_copy(update=as_listed) != head:
            self._forget(name)
            raise CannotMeasure(f"{name} changed while the store was being read; try again")
        return run
