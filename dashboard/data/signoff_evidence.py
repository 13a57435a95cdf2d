"""Asks `decodebench.signoff` for its report, reading only the run files that bear on it."""

from collections.abc import Collection

from decodebench.schema import Run
from decodebench.signoff.report import Failure, Report
from decodebench.signoff.trends import MOST_POINTS
from decodebench.signoff.verdict import decide
from decodebench.store import Store
from decodebench.store.names import runs_fitting

from .timeline import Timeline

PLACE = ["workload", "target"]


class _Excerpt(Store):
    """Lists every run, but with its results only if it is of one of `revisions`."""

    def __init__(self, timeline: Timeline, revisions: Collection[str]) -> None:
        super().__init__(timeline.store.folder)
        self._timeline, self._revisions = timeline, revisions

    def runs(self) -> tuple[list[Run], list[str]]:
        timeline = self._timeline
        if timeline.has_twins:
            return super().runs()
        whole = {head.id for head in timeline.mask_heads}  # without its results, one would pass for a run of a suite
        whole |= {head.id for head in timeline.heads if head.revision.id in self._revisions}
        runs = [timeline.run(head.id) if head.id in whole else head for head in timeline.heads]
        return runs, timeline.problems


def report_on(timeline: Timeline, head: str | None, base: str | None, with_trends: bool) -> Report:
    """`head` and `base` are names as the command takes them."""
    latest = timeline.cells.drop_duplicates(PLACE, keep="last")  # to tell a cell that was never measured
    revisions = {timeline.heads[at].revision.id for at in latest["run"].unique()}
    revisions.update({run.suite.name: run.revision.id for run in timeline.heads}.values())
    revisions |= {run.revision.id for name in (head, base) if name for run in runs_fitting(timeline.heads, name)}
    if head is None:  # it matters whether the same commit failed with other pins
        commits = {run.revision.commit for run in timeline.heads if run.revision.id in revisions and run.revision.pins}
        revisions |= {
            run.revision.id for run in timeline.heads if run.revision.commit in commits and not run.revision.pins
        }
    while True:  # only sign-off knows which suites count, and which release was the last
        report = decide(_Excerpt(timeline, revisions), head, base)
        needed = {release.revision.id for each in report.suites for release in (each.head, each.base) if release}
        if with_trends:
            for last in (run for run in timeline.heads if _is_last_of(report, run)):
                needed |= _leading_up_to(timeline, last)
        if needed <= revisions:
            break
        revisions |= needed
    if any(_waived_by_short_id(failure) for each in report.suites for failure in each.faults):
        return decide(timeline.store, head, base)  # any run may be the one that the id was given for
    return report


def _is_last_of(report: Report, run: Run) -> bool:
    return any(each.head and each.head.runs[-1].id == run.id for each in report.suites)


def _waived_by_short_id(failure: Failure) -> bool:
    return bool(failure.waiver and failure.id != failure.short_id and failure.short_id in failure.waiver.findings)


def _leading_up_to(timeline: Timeline, head: Run) -> set[str]:
    rows = timeline.cells
    rows = rows[(rows["run"] <= timeline.heads.index(head)) & ~rows["state"].isin(["error", "skipped"])]
    recent = rows.drop_duplicates([*PLACE, "revision"]).groupby(PLACE, observed=True).tail(MOST_POINTS)
    return {timeline.heads[at].revision.id for at in recent["run"].unique()}
