"""The store at one moment. Runs are chosen by their heads, and only the chosen ones are read."""

from collections.abc import Callable, Iterable

from ..errors import CannotMeasure
from ..schema import Run
from .files import Damaged, Store, read_run
from .summaries import RunFile, head_of


class Listing:
    """A head goes by its identity, not by its id: a merge keeps both of two differing files with one id."""

    def __init__(self, store: Store, files: list[RunFile], distrust: Callable[[str], None]) -> None:
        self.store, self._distrust = store, distrust
        self.problems = [file.problem for file in files if file.problem]
        # Oldest first. They have no cells, so they can name a run but never stand in for it.
        self.heads = sorted((file.head for file in files if file.head), key=lambda head: (head.created, head.id))
        self._files = {id(file.head): file for file in files if file.head}
        self._whole: dict[int, Run] = {}

    def file_of(self, head: Run) -> RunFile:
        return self._files[id(head)]

    def has_cells(self, head: Run) -> bool:
        return bool(self.file_of(head).targets)

    def with_cell(self, workload: str, target: str) -> list[Run]:
        return [head for head in self.heads if self.file_of(head).has_cell(workload, target)]

    def of_revision(self, revision_id: str) -> list[Run]:
        return [head for head in self.heads if head.revision.id == revision_id]

    def whole(self, heads: Iterable[Run]) -> list[Run]:
        """Their runs. A head gives the same object each time."""
        runs = []
        for head in heads:
            if id(head) not in self._whole:
                self._whole[id(head)] = self.read(head)
            runs.append(self._whole[id(head)])
        return runs

    def read(self, head: Run) -> Run:
        """Without keeping it. An unfinished run may have gained cells since it was listed; any other change raises."""
        name = self.file_of(head).name
        try:
            run = read_run(self.store.folder / "runs" / name)
        except Damaged:
            run = None
        as_listed = {"interrupted": True, "created": head.created} if head.interrupted else {}
        if run is None or head_of(run).model_copy(update=as_listed) != head:
            self._distrust(name)
            raise CannotMeasure(f"{name} changed while the store was being read; try again")
        return run
