"""From the names on a command line to the candidate's runs and its base."""

from ..errors import UsageError
from ..schema import Run
from ..store import Damaged, Store
from ..store.names import runs_named
from . import releases
from .candidate import ReleaseCandidate
from .terms import Terms


def head_runs(runs: list[Run], name: str | None, suite_digest: str | None) -> list[Run]:
    """Without a name, the latest run: of the suite, if one is given and has any."""
    if name is not None:
        return _named(runs, name, suite_digest)
    measuring = [run for run in runs if run.cells or not (run.masks or run.remeasurements)]
    of_suite = [run for run in measuring if run.revision.suite_digest == suite_digest]
    return (of_suite or measuring)[-1:]


def _named(runs: list[Run], name: str, suite_digest: str | None) -> list[Run]:
    """A tag or label that several suites share is clear enough once the suite is known."""
    return runs_named(runs, name, suite_digest).of_one_revision(suite_digest).runs


def base_of(
    head: ReleaseCandidate, name: str | None, runs: list[Run], terms: Terms, store: Store
) -> ReleaseCandidate | None:
    """None for a first release. Raises Damaged if the store cannot tell which was the last, or has lost its runs."""
    if name is not None:
        named = _named(runs, name, terms.digest)
        if {run.id for run in named} >= {run.id for run in head.named}:
            raise UsageError(f"--base {name} names the release itself; name an earlier one, or leave it out")
        return ReleaseCandidate(named, runs, terms)
    last = releases.last_before(store, head, terms.required)
    if last is None:
        return None
    by_id = {run.id: run for run in runs}
    if not last.runs or (set(last.runs) - by_id.keys()):
        raise Damaged(f"the store has lost runs of {last.name}, the last release signed off")
    own = sorted((by_id[run] for run in last.runs), key=lambda run: (run.id in last.named, run.created))
    return ReleaseCandidate(own, own, terms)
