"""Asks `decodebench.signoff` for its report, in the words that the command takes."""

from contextlib import suppress
from dataclasses import dataclass

from decodebench.errors import CannotMeasure, UsageError
from decodebench.schema import Run, SuiteInfo
from decodebench.signoff import releases
from decodebench.signoff.report import Report
from decodebench.signoff.selection import default_suite, runs_of_suites
from decodebench.signoff.verdict import decide
from decodebench.store import Damaged, Store
from decodebench.store.index import listing_of
from decodebench.store.names import state_of
from decodebench.suite.stored import suite_file_of, suite_of
from decodebench.support.text import command

from .timeline import Selection, Timeline

SHORT_COMMIT = 10


@dataclass(frozen=True)
class Answer:
    report: Report | None = None
    recorded: bool = False
    problem: str = ""  # why there is no report


@dataclass(frozen=True)
class Question:
    """The arguments of `decodebench signoff`. None leaves each to the command's default."""

    store: Store
    head: str | None
    base: str | None
    suite: SuiteInfo | None = None

    def answer(self, with_trends: bool = False) -> Answer:
        try:
            suite = suite_of(self.suite, self.store.folder) if self.suite else None
            report = decide(self.store, self.head, self.base, suite=suite, with_trends=with_trends)
            is_go = report.verdict == "go"
            return Answer(report, bool(is_go and report.head and releases.is_recorded(self.store, report.head)))
        except (UsageError, CannotMeasure, Damaged) as error:
            return Answer(problem=str(error))

    @property
    def command(self) -> str:
        options = [("--base", self.base)] if self.base else []
        if suite := self.suite:
            options.append(("--suite", suite.name if suite.built_in else str(suite_file_of(suite, self.store.folder))))
        return command("signoff", *filter(None, [self.head]), options=options, store=self.store.folder)


def suites_for(store: Store, head: str | None) -> dict[str, SuiteInfo | None]:
    """The suites to choose from, by path. The command's default, if it has one, comes first and stands as None."""
    listing, default = listing_of(store), dict[str, None]()
    with suppress(UsageError):
        default[default_suite(listing, head).known_as] = None
    measured = {run.suite.path: run.suite for run in reversed(runs_of_suites(listing, head))}
    return {**default, **measured, **default}


def release_names(timeline: Timeline) -> dict[str, str]:
    """For each revision and run, the name to give to `signoff`, and the name to show."""
    states: dict[str, set[object]] = {}
    for run in timeline.heads:
        for name in _names_of(run):
            states.setdefault(name, set()).add(state_of(run))

    def name_for(selection: Selection) -> str:
        last = selection.heads[-1]
        if selection is not timeline.revisions[selection.position]:
            return last.id
        labelled = next((run for run in selection.heads if run.label), last)
        return next((name for name in _names_of(labelled) if len(states[name]) == 1), last.id)

    return {name_for(each): each.name for each in timeline.selections.values()}


def _names_of(run: Run) -> list[str]:
    """The most telling first. A tag or a commit means the code as it was committed."""
    revision = run.revision
    is_plain = revision.commit and not (revision.uncommitted or revision.pins)
    committed = [*revision.tags, (revision.commit or "")[:SHORT_COMMIT]] if is_plain else []
    return [*filter(None, [run.label]), *committed]
