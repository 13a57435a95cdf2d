"""Runs paired timing of the base and the head, and stores the times."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import CannotMeasure, Unsupported, UsageError
from ..measure import provenance
from ..schema import Remeasurement, Run, TimedPair
from ..store import Store
from ..store.index import listing_of
from ..store.names import remeasurements_of
from ..suite import Suite
from ..support import progress
from ..support.text import listed
from .alternation import Contest, run_contests
from .cells import apart, compare
from .rebuild import Rebuilder, rebuilder_for
from .results import Comparison
from .runnable import WrongOutput
from .sides import Sighting, fullest, sightings
from .speed import attempts_at, inputs_of
from .statistics import LOOKS, paired

DEFAULT_BUDGET_S = 600.0


@dataclass(frozen=True)
class Question:
    """A cell to time, and how to tell from its pairs that no more are needed."""

    base: Sighting
    head: Sighting
    is_settled: Callable[[list[TimedPair]], bool]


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
    """`compare`, after paired timing of each cell that has no latency verdict yet, for up to `budget_s` a cell.

    Each side is rebuilt from its own commit, or from `suite` if one is given. A cell that cannot be rebuilt says why
    in its latency's reason.
    """
    if any(len({run.revision.id for run in side}) > 1 for side in (base, head)):
        raise UsageError("paired timing is for one suite at a time; name each side by the id of a run")
    listing = listing_of(store)
    head = [*head, *listing.whole(remeasurements_of(head, listing.heads))]
    before = compare(base, head, targets=targets, workloads=workloads)
    changes = [(cell, cell.latency) for cell in before.cells if cell.latency and cell.latency.remeasurable]
    old, new = map(sightings, apart(base, head))

    def has_verdict(pairs: list[TimedPair]) -> bool:
        return paired(pairs, len(changes)).verdict() != "inconclusive"

    questions = []
    for cell, change in changes:
        was, now = fullest(old[cell.base_place]), fullest(new[cell.workload, cell.target])
        if was and now and change.unsettled:
            questions.append(Question(was, now, has_verdict))
    if not questions:
        return before
    with rebuilder_for(store, suite, as_it_is=suite is not None) as rebuilder:
        times = time_in_turn(questions, head, store, rebuilder, budget_s, len(changes))
    return compare(base, [*head, times], targets=targets, workloads=workloads)


def time_in_turn(
    questions: Sequence[Question],
    earlier: Sequence[Run],
    store: Store,
    rebuilder: Rebuilder,
    budget_s: float,
    cells: int,
) -> Run:
    """Runs paired timing, resuming from `earlier`. Stores the new pairs in a run with no cells, even after Ctrl-C."""
    store.prepare()
    attempts = [_Attempt(each, earlier, cells) for each in questions]
    try:
        for attempt in attempts:
            attempt.prepare(rebuilder)
        left = [each for each in attempts if not each.contest.error]
        while left:
            sharing = [each for each in left if each.workers == left[0].workers]
            left = [each for each in left if each.workers != left[0].workers]
            names = listed([each.question.head.cell.workload for each in sharing])
            with progress.bar(f"Timing {names} on {sharing[0].question.head.cell.target}, base and head in pairs"):
                run_contests([each.contest for each in sharing], budget_s, time.monotonic)
    finally:
        # It takes the head's label and revision, so that any name for the head finds this run too.
        of_head = questions[0].head.run
        made = [each.result() for each in attempts]
        run = provenance.new_run(of_head.suite, of_head.revision, of_head.label, remeasurements=made)
        store.add(run)
    return run


class _Attempt:
    def __init__(self, question: Question, earlier: Sequence[Run], cells: int) -> None:
        before = attempts_at(question.base, question.head, earlier).get(provenance.this_machine().id, [])
        self.question = question
        self.contest = Contest({}, question.is_settled, [pair for each in before for pair in each.pairs])
        self.workers: list[object] = []  # its sessions; attempts with equal lists are timed together
        self._cells = max([cells, *(each.cells for each in before if each.pairs)])
        self._known, self._other_weights = len(self.contest.pairs), False

    def prepare(self, rebuilder: Rebuilder) -> None:
        try:
            base, head = rebuilder.sides(self.question.base, self.question.head)
        except (CannotMeasure, Unsupported, UsageError) as error:
            self.contest.error = error
            return
        self.contest.sides = {"base": base, "head": head}
        self.workers, self._other_weights = [base.sessions, head.sessions], base.other_weights

    def result(self) -> Remeasurement:
        base, head, error = self.question.base, self.question.head, self.contest.error
        return Remeasurement(
            workload=head.cell.workload,
            target=head.cell.target,
            base=base.identity,
            head=head.identity,
            inputs=inputs_of(head),
            cells=self._cells,
            pairs=self.contest.pairs[self._known :],
            problem=self._problem(),
            wrong_output=isinstance(error, WrongOutput) and error.side is head,
            other_weights=self._other_weights,
        )

    def _problem(self) -> str | None:
        if error := self.contest.error:
            return f"timing failed: {provenance.without_local_paths(str(error), Path.cwd())}"
        if self.contest.is_open:
            return "the budget ran out or the command was stopped, and another attempt resumes from here"
        return "no more pairs are allowed; use a quieter machine" if len(self.contest.pairs) >= LOOKS[-1] else None
