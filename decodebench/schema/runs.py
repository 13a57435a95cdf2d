"""What a run stores, and `run --json` prints. docs/store.md gives the format's rules."""

from datetime import datetime
from typing import Literal

from .cells import Cell
from .footprints import Source
from .machines import Machine
from .record import Record

FORMAT = 2


class Revision(Record):
    """What is under test."""

    id: str
    commit: str | None = None
    commit_order: tuple[int, int] | None = None  # the commit's time and a tie-breaker, to sort a history by
    tags: list[str] = []
    uncommitted: str | None = None  # a hash of the changes to tracked files
    suite_digest: str = ""
    pins: list[str] = []  # from --with
    changes: dict[str, str] | None = None  # each tracked file that was not as in the commit → a digest of it
    git_refused: bool = False  # there was a repository, but git did not say what it held

    @property
    def is_dirty(self) -> bool:
        return bool(self.uncommitted or self.changes)


class SuiteInfo(Record):
    name: str  # a built-in name, or a path from where the run was made
    path: str = ""  # what the suite is known by: a built-in name, or its path in the repository
    built_in: bool = False
    recorded: bool = False  # it is a log that `verify` judged, and part of no release
    workloads: list[str] = []  # all of the suite's, whatever this run chose
    targets: list[str] = []
    target_workloads: dict[str, list[str]] = {}  # for each target that the suite writes, its `workloads`, if any
    from_store: str | None = None  # the suite file's path from the store that the run was made into
    items: dict[str, dict[str, str]] = {}  # workload → id → digest of all its items, whatever --item chose
    timed_items: int | None = None  # of each workload, at most
    tolerances: dict[str, int | float] | None = None  # those that the suite writes
    python: str | None = None  # from --python, with ~ for the home folder
    python_key: str | None = None  # changes with that interpreter's packages


class MaskResult(Record):
    """One entry of the table of safe masks."""

    way: str  # of masking, or a chain of logits processors
    fill: str
    precision: str
    target: str
    outcome: Literal["safe", "nan", "invalid-token", "wrong-token", "leak", "distorted", "crash", "skipped", "error"]
    detail: str | None = None  # the evidence, or why nothing was measured
    stayed_in_fp32: bool = False  # fp16 was forced, and the runtime has no such op in fp16
    versions: dict[str, str] = {}  # the converter's, with the runtime's on top
    file: str | None = None  # the converted graph, relative to the cache folder
    hazards: list[str] = []  # what `scan` finds in that file


class TimedPair(Record):
    """A fresh process of each side, whose samples were taken in turn."""

    first: Literal["base", "head"]  # to start
    base_s: list[float]
    head_s: list[float]
    base_cpu_s: list[float] = []
    head_cpu_s: list[float] = []
    memory: tuple[int, int] | None = None  # the base's and the head's peak, in bytes, loading included
    load_s: tuple[float, float] | None = None


class Margins(Record):
    """Ratios of times. 5% more work in a model's layers takes a little over 4% more time."""

    smallest_change: float = 1.025  # a smaller ratio is not called a change, however sure
    same_within: float = 1.04


class Remeasurement(Record):
    """One cell of two revisions, timed side by side. It is kept in a run of the head's revision that has no cells."""

    workload: str
    target: str
    base: str  # the two cells' identities
    head: str
    inputs: str | None = None  # the digest of the items and options that both decoded; None for any
    cells: int = 1  # how many were remeasured together, and so share the risk of a false alarm
    pairs: list[TimedPair] = []
    margins: Margins = Margins()  # that it was stopped by, so that its verdict stays
    problem: str | None = None  # why it ended without a verdict
    wrong_output: bool = False  # the head gave other tokens than in its run, on the same kind of machine
    other_weights: bool = False  # the base's were gone, so it ran those at hand, which have the same configuration


class Run(Record):
    format: int = FORMAT
    id: str
    label: str | None = None
    created: datetime
    revision: Revision
    machine: Machine
    suite: SuiteInfo
    interrupted: bool = False
    shard: str | None = None  # as in 2/3
    from_git: bool = False  # `gate` made it in a copy of its commit, with the untracked files of that day
    sources: list[Source] = []
    cells: list[Cell] = []
    masks: list[MaskResult] = []
    remeasurements: list[Remeasurement] = []

    def machine_of(self, cell: Cell) -> Machine:
        """On a cluster, it is not the one that started the run."""
        return cell.machine or self.machine
