"""One side of a comparison: a cell as each of a revision's runs saw it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from ..schema import Cell, ItemResult, Machine, Run
from ..store.names import runs_named, state_of
from ..support import git
from ..support.text import listed

Place = tuple[str, str]  # workload and target
_LEAST_TELLING_FIRST = ("skipped", "error", "pass", "fail")


@dataclass(frozen=True)
class Sighting:
    run: Run
    cell: Cell

    @property
    def place(self) -> Place:
        return self.cell.workload, self.cell.target

    @property
    def machine(self) -> Machine:
        return self.run.machine_of(self.cell)

    @property
    def item_digests(self) -> dict[str, str]:
        """A digest of each item that the workload had, whether or not this run decoded it."""
        return self.run.suite.items.get(self.cell.workload, {})

    @property
    def measured(self) -> bool:
        return self.cell.status in ("pass", "fail")

    @property
    def identity(self) -> str:
        """The hash of what ran. Without one, the run's id stands in, so that the cell equals no other."""
        return self.cell.identity or self.run.id


def side_named(runs: Sequence[Run], name: str) -> list[Run]:
    """The runs that a label, an id or a name of git's means, with their remeasurements."""
    named = runs_named(runs, name, git.commit_of(Path(), name))
    return named.runs + named.remeasurements


def require_one_side(runs: Sequence[Run], name: str) -> None:
    """A side is one state of the code. It may have several suites, if no two of them have a cell of the same name."""
    if len(set(map(state_of, runs))) != 1:
        raise UsageError(f"the {name} must be one or more runs of one revision")
    for (workload, target), own in sightings(runs).items():
        if len({each.run.revision.id for each in own}) > 1:
            ids = listed([each.run.id for each in reversed(own)])
            raise UsageError(f"the {name} fits several revisions of {workload} on {target}; name one run: {ids}")


def sightings(runs: Sequence[Run]) -> dict[Place, list[Sighting]]:
    """Oldest first."""
    found = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.created, run.id)):
        for cell in run.cells:
            found[cell.workload, cell.target].append(Sighting(run, cell))
    return dict(found)


def worst(side: Sequence[Sighting]) -> Sighting:
    """A failure outranks a pass, which outranks a failure to measure. Then the fullest, then the latest."""
    return max(reversed(side), key=lambda each: (_LEAST_TELLING_FIRST.index(each.cell.status), len(each.cell.items)))


def item_keys(cell: Cell) -> dict[str, str]:
    """Item id → what was decoded. Prompts are numbered by position, so one that is added renames the others."""
    return {item.id: item_key(item) for item in cell.items}


def item_key(item: ItemResult) -> str:
    prompt = item.messages or item.prompt
    return repr((item.sound, prompt, item.named_language)) if item.sound or prompt else item.id


def fullest(side: Sequence[Sighting]) -> Sighting | None:
    """The latest measured sighting among those with the most items."""
    return max((each for each in reversed(side) if each.measured), key=lambda each: len(each.cell.items), default=None)
