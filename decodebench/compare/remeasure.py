"""Gives latency the evidence that stored runs lack, and keeps it in the store."""

import time
from collections.abc import Collection, Sequence
from pathlib import Path

from ..errors import CannotMeasure, Fault, Unsupported
from ..measure import provenance
from ..measure.provenance import without_local_paths
from ..schema import Remeasurement, Run, TimedPair
from ..store import Store
from ..store.index import listing_of
from ..store.names import remeasurements_of
from ..suite import Suite
from ..support import progress
from ..support.scratch import scratch_folder
from .alternation import Process, Which, further_pairs
from .cells import apart, compare
from .rebuild import Rebuilder, WrongOutput
from .results import Comparison
from .sides import Sighting, sightings
from .speed import remeasurements, timed_sightings
from .statistics import LOOKS, MARGINS, paired

DEFAULT_BUDGET_S = 600.0


def remeasure(
    base: Sequence[Run],
    head: Sequence[Run],
    store: Store,
    *,
    targets: Collection[str] = (),
    workloads: Collection[str] = (),
    budget_s: float = DEFAULT_BUDGET_S,
    suite: Suite | None = None,
) -> Comparison:
    """`compare`, after timing in turn each cell that has no remeasured verdict yet, for up to `budget_s` a cell.

    Each side is rebuilt from its own commit, or from `suite` if one is given. A cell that cannot be rebuilt says why
    in its latency's reason. The evidence is stored as a run with no cells; Ctrl-C is raised once that is done.
    """
    listing = listing_of(store)
    head = [*head, *listing.whole(remeasurements_of(head, listing.heads))]
    before = compare(base, head, targets=targets, workloads=workloads)
    chosen = [cell for cell in before.cells if cell.latency and cell.latency.remeasurable]
    unsettled = [cell for cell in chosen if cell.latency and cell.latency.unsettled]
    if not unsettled:
        return before
    store.prepare()
    old, new = map(sightings, apart(base, head))
    attempts: list[Remeasurement] = []
    interrupted = False
    with scratch_folder() as scratch:
        rebuilder = Rebuilder(store, scratch, suite)
        timed = (timed_sightings(old[cell.base_place], new[cell.workload, cell.target]) for cell in unsettled)
        for sides in filter(None, timed):
            attempt, interrupted = _attempt(rebuilder, *sides, head, len(chosen), budget_s)
            attempts.append(attempt)
            if interrupted:
                break
    # With the head's label and revision, whatever names the head finds this too.
    evidence = provenance.new_run(head[0].suite, head[0].revision, head[0].label, remeasurements=attempts)
    store.add(evidence)
    if interrupted:
        raise KeyboardInterrupt
    return compare(base, [*head, evidence], targets=targets, workloads=workloads)


def _attempt(
    rebuilder: Rebuilder, base: Sighting, head: Sighting, runs: Sequence[Run], cells: int, budget_s: float
) -> tuple[Remeasurement, bool]:
    """And whether it was interrupted."""
    attempts = remeasurements(base, head, runs).get(provenance.this_machine().id, [])
    earlier = [pair for attempt in attempts for pair in attempt.pairs]
    cells = max([cells, *(attempt.cells for attempt in attempts if attempt.pairs)])
    pairs: list[TimedPair] = []
    problem, interrupted, wrong_output = None, False, False
    try:
        sides: dict[Which, Process] = {"base": rebuilder.rebuild(base).process, "head": rebuilder.rebuild(head).process}
        with progress.bar(f"Timing {head.cell.workload} on {head.cell.target}, both sides in turn"):
            for pair in further_pairs(sides, earlier, cells, budget_s, time.monotonic):
                pairs.append(pair)  # one at a time, so that a later failure loses none
        if len(earlier + pairs) >= LOOKS[-1]:
            problem = "that is the most; use a quieter machine"
        elif not earlier + pairs or paired(earlier + pairs, cells).verdict == "inconclusive":
            problem = f"the budget of {budget_s:g} s ran out, and remeasuring again carries on"
    except WrongOutput as error:
        problem = f"remeasuring failed: {error}"
        # Another processor may round otherwise, which is no fault.
        wrong_output = error.side is head and head.machine.id == provenance.this_machine().id
    except (CannotMeasure, Unsupported, Fault) as error:
        problem = f"remeasuring failed: {without_local_paths(str(error), Path.cwd())}"
    except KeyboardInterrupt:
        problem, interrupted = "remeasuring was interrupted", True
    attempt = Remeasurement(
        workload=head.cell.workload,
        target=head.cell.target,
        base=base.fingerprint,
        head=head.fingerprint,
        cells=cells,
        pairs=pairs,
        margins=MARGINS,
        problem=problem,
        wrong_output=wrong_output,
    )
    return attempt, interrupted
