"""What the index keeps of each run file."""

from ..schema import Record, Run, SuiteInfo
from .files import Damaged, digest_of, parse_run

HEAD_KEYS = ("id", "label", "created", "revision", "machine", "interrupted", "shard", "from_git")


class RunFile(Record):
    name: str
    digest: str  # of its content
    head: Run | None = None  # see `head_of`
    problem: str | None = None  # why it has no head
    has_cells: bool = False

    @property
    def stamp(self) -> str:
        return f"{self.name}/{self.digest}"


def summary_of(name: str, content: bytes) -> tuple[RunFile, Run | None]:
    """The file's summary, and its run unless it is damaged."""
    try:
        run = parse_run(name, content)
    except Damaged as error:
        return RunFile(name=name, digest=digest_of(content), problem=str(error)), None
    return RunFile(name=name, digest=digest_of(content), head=head_of(run), has_cells=bool(run.cells)), run


def head_of(run: Run) -> Run:
    """A run's summary: no cells, no paired times, and only enough of its masks to tell its kind."""
    return Run(
        suite=SuiteInfo(**run.suite.model_dump(include={"name", "path", "built_in", "recorded", "from_store"})),
        masks=run.masks[:1],
        remeasurements=[each.model_copy(update={"pairs": []}) for each in run.remeasurements],
        **{key: getattr(run, key) for key in HEAD_KEYS},
    )
