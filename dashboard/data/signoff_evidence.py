"""Asks `decodebench.signoff` for its report, reading only the run files that bear on it."""

from collections.abc import Collection

from decodebench.schema import Run
from decodebench.signoff.report import Report
from decodebench.signoff.trends import MOST_POINTS
from decodebench.signoff.verdict import decide
from decodebench.store import Store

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
        runs = [timeline.run(head.id) if head.revision.id in self._revisions else head for head in timeline.heads]
        return runs, timeline.problems


def report_on(timeline: Timeline, head: Run, base: Run | None, with_trends: bool) -> Report:
    latest = timeline.cells.drop_duplicates(PLACE, keep="last")  # to tell a cell that was never measured
    revisions = {timeline.heads[at].revision.id for at in latest["run"].unique()}
    revisions |= {head.revision.id, (base or head).revision.id}
    if with_trends:
        revisions |= _leading_up_to(timeline, head)
    while True:
        report = decide(_Excerpt(timeline, revisions), head.id, base.id if base else None)
        if report.base is None or report.base.revision.id in revisions:
            return report
        revisions.add(report.base.revision.id)  # only sign-off knows which release was the last


def _leading_up_to(timeline: Timeline, head: Run) -> set[str]:
    rows = timeline.cells
    rows = rows[(rows["run"] <= timeline.heads.index(head)) & ~rows["state"].isin(["error", "skipped"])]
    recent = rows.drop_duplicates([*PLACE, "revision"]).groupby(PLACE, observed=True).tail(MOST_POINTS)
    return {timeline.heads[at].revision.id for at in recent["run"].unique()}
