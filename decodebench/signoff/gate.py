"""Takes the measurements that a verdict lacks: this checkout's cells, the base's, and paired timing of the two."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import chdir, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..compare import ChangedOutput
from ..compare.rebuild import rebuilder_for
from ..compare.remeasure import DEFAULT_BUDGET_S, Question, time_in_turn
from ..compare.sides import Place, fullest
from ..compare.statistics import against_limit
from ..compare.worktrees import worktree
from ..environments.sources import local_sources
from ..errors import CannotMeasure, UsageError
from ..measure.provenance import without_local_paths
from ..runner import Means, run_plan
from ..schema import Run, TimedPair
from ..store import Damaged, Store
from ..store.index import listing_of
from ..suite import Suite, load_suite
from ..suite.planning import choose_cells, make_plan
from ..suite.target_keys import built_in_targets
from ..support import git, progress
from ..support.folders import Tree, project_tree
from .baseline import Baseline
from .cost_limits import PAIRED, usable_pairs
from .limits import needs_timing
from .report import LimitCheck, Report
from .selection import Selection
from .shipping import shipped_files
from .terms import Terms
from .verdict import Case


class Gate:
    def __init__(
        self,
        suite: Suite,
        store: Store,
        pins: Sequence[str] = (),
        jobs: int | None = None,
        budget_s: float | None = None,
    ) -> None:
        if budget_s is not None and not budget_s > 0:
            raise UsageError("--budget takes a positive number of seconds")
        self._terms, self._store, self._pins = Terms(suite), store, pins
        self._means, self._budget_s = Means(reuse=True, jobs=jobs), budget_s or DEFAULT_BUDGET_S

    def decide(self, base: str | None, label: str | None, ship: Sequence[Path]) -> Report:
        """Measures what is missing and returns the report. A label makes this a release, which must be committed."""
        store, terms = self._store, self._terms
        base = base or (None if label else self._default_base())
        # A mistyped name should not wait for the run.
        shipped_files(ship, [])
        if base:
            with suppress(Damaged):
                Selection(listing_of(store), terms).base(base)
        head = self._measure(terms.suite, terms.required, store, self._pins, label=label)

        def case_now() -> Case:
            return Case(listing_of(store), terms, head.id, base, is_release=label is not None, label=label)

        case, problem = case_now(), None
        if case.baseline and case.baseline.missing and case.baseline.base.commit:
            try:
                self._measure_base(case.baseline)
            except (CannotMeasure, UsageError) as error:
                problem = without_local_paths(str(error), terms.top)
            case = case_now()
        due = case.report(with_trends=False).limits if any(map(needs_timing, case.limits.checks)) else []
        if case.baseline and (questions := _questions(case.baseline, due)):
            with rebuilder_for(store, terms.suite) as rebuilder:
                time_in_turn(questions, case.baseline.timings, store, rebuilder, self._budget_s, len(questions))
            case = case_now()
        if case.baseline:
            case.baseline.problem = problem
        return case.report(ship=ship, allowing=() if label else ["uncommitted"])

    def changed_outputs(self, base: str | None) -> list[ChangedOutput]:
        """The changed outputs of the checkout's latest run that wait for `accept`. It measures nothing."""
        case = Case(listing_of(self._store), self._terms, None, base or self._default_base(), is_release=False)
        return case.report(with_trends=False).outputs

    def _default_base(self) -> str | None:
        """HEAD if there are uncommitted changes or pins and no signed-off release. Else None, for the last release."""
        project = self._terms.suite.project
        if git.commit_of(project, "HEAD") and (self._pins or git.git(project, "status", "--porcelain")):
            with suppress(Damaged):  # the report says so
                return None if Selection(listing_of(self._store), self._terms).last_release() else "HEAD"
        return None

    def _measure(
        self, suite: Suite, places: list[Place], store: Store, pins: Sequence[str], label: str | None = None
    ) -> Run:
        """Runs those of `places` that the suite assigns to their targets, and returns the run."""
        wanted = [(name, target) for name, target in places if name in (suite.target(target).workloads or [name])]
        workloads, targets = (list(dict.fromkeys(place[at] for place in wanted)) for at in (0, 1))
        sources = local_sources(pins, project_tree(suite.project, suite.file, store.folder))
        plan = make_plan(suite, targets=targets, workloads=workloads, pins=pins)
        cells = [place for place in plan.cells if place in wanted]
        plan = replace(plan, cells=cells, from_git=suite is not self._terms.suite)
        run = run_plan(plan, store, label, sources, self._means)
        if run.interrupted:
            raise KeyboardInterrupt
        return run

    def _measure_base(self, baseline: Baseline) -> None:
        base, terms, store = baseline.base, self._terms, Store(self._store.folder.resolve())
        measured = base.runs[-1].revision if base.runs else None
        if measured and measured.is_dirty:
            raise CannotMeasure("it had uncommitted changes, which are not in git")
        commit = (measured and measured.commit) or base.commit
        assert commit
        progress.notice(f"Measuring the base, {base.name}, in a copy of its commit")
        with worktree(terms.top, commit) as copy, chdir(copy.cwd):
            file = copy.top / (git.path_at(terms.top, commit, terms.path) or terms.path)
            suite = load_suite(terms.path if terms.suite.built_in else file, python=terms.suite.python)
            targets = built_in_targets() | suite.targets
            places = [place for place in baseline.missing if place[0] in suite.workloads and place[1] in targets]
            # A cell that has left the suite may only have been renamed.
            places += [place for place in choose_cells(suite) if not (terms.has(place) or place in baseline.before)]
            run = self._measure(suite, places, store, measured.pins if measured else ())
            names = (name for cell in run.cells if cell.footprint for name in cell.footprint.target.files)
            try:
                copy.require_own_files(map(Tree(suite.file.parent).path, names))
            except CannotMeasure:
                store.run_path(run.id).unlink()  # the run did not measure the commit that it names
                raise


def _questions(baseline: Baseline, checks: list[LimitCheck]) -> list[Question]:
    """The cells that need paired timing, because a limit on time or memory is still inconclusive."""
    by_place: dict[Place, list[LimitCheck]] = defaultdict(list)
    for check in filter(needs_timing, checks):
        by_place[check.workload, check.target].append(check)
    questions = []
    for place, own in by_place.items():
        old, new = map(fullest, baseline.sides[place])
        latency = baseline.cells[place].latency
        if old and new and latency and not latency.wrong_output:
            questions.append(Question(old, new, partial(_are_settled, own)))
    return questions


def _are_settled(checks: list[LimitCheck], pairs: list[TimedPair]) -> bool:
    usable = ((check, usable_pairs(pairs, check.measure)) for check in checks)
    estimates = ((check, against_limit(own, PAIRED[check.measure], check.limit)) for check, own in usable if own)
    return all(estimate.keeps(check.limit) is not None for check, estimate in estimates)
