"""One side of a comparison: a cell as each of a revision's runs saw it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ..schema import Cell, ItemResult, Machine, Run
from ..store.names import runs_named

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
        """Of all the workload's items when the run was made, decoded or not."""
        return self.run.suite.items.get(self.cell.workload, {})

    @property
    def measured(self) -> bool:
        return self.cell.status in ("pass", "fail")

    @property
    def fingerprint(self) -> str:
        """Of what ran. The revision alone would miss weights and files that git does not track."""
        cell = self.cell
        facts = [self.run.revision.id, cell.workload_digest, cell.settings, cell.versions, cell.artifacts]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]


def side_named(runs: Sequence[Run], name: str) -> list[Run]:
    """The runs that a label, id, commit or tag names, with their remeasurements. They must be of one revision."""
    named = runs_named(runs, name).of_one_revision()
    return named.runs + named.remeasurements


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
