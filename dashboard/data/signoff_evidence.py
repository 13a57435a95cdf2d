"""Asks `decodebench.signoff` for its report."""

from decodebench.errors import CannotMeasure
from decodebench.signoff.report import Report
from decodebench.signoff.verdict import decide
from decodebench.store import Damaged

from .timeline import Timeline


def report_on(timeline: Timeline, head: str | None, base: str | None, with_trends: bool) -> Report:
    """`head` and `base` are names as the command takes them. Raises Damaged if a run changes while it is read."""
    try:
        return decide(timeline.store, head, base, with_trends=with_trends)
    except CannotMeasure as error:
        raise Damaged(str(error)) from error
