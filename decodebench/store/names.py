"""From a name that a user gives to the runs that it means."""

from collections.abc import Iterable

from ..errors import UsageError
from ..schema import Run

SHORTEST_PREFIX = 4


def runs_named(runs: Iterable[Run], name: str) -> list[Run]:
    """The runs that a label, id, commit or tag names. They are all of one revision."""
    runs = list(runs)

    def abbreviates(full: str | None) -> bool:
        return bool(full and len(name) >= SHORTEST_PREFIX and full.startswith(name))

    found = [run for run in runs if name in (run.label, run.id, run.revision.id, *run.revision.tags)]
    found = found or [run for run in runs if abbreviates(run.revision.commit) or abbreviates(run.id)]
    if not found:
        raise UsageError(f"no run has the label, id, commit or tag {name!r}")
    if len({run.revision.id for run in found}) > 1:
        raise UsageError(f"{name!r} fits several revisions; name one run: {', '.join(run.id for run in found[-10:])}")
    return found
