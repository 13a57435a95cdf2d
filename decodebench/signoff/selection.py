"""From the names on a command line to the suite, the release's runs and its base's. Git only gives names."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..defaults import DEFAULT_FILE
from ..errors import UsageError
from ..measure import provenance
from ..schema import Run
from ..schema.releases import SignedOff
from ..store.listing import Listing
from ..store.names import CodeState, ambiguous, runs_fitting, state_of
from ..suite import Suite, load_suite
from ..suite.stored import suite_of
from ..support import git
from ..support.text import listed
from . import releases
from .report import Release, release_name
from .terms import Terms

SHORT_COMMIT = 10


class OtherSuites(UsageError):
    """The name is that of runs of other suites only."""


@dataclass(frozen=True)
class Head:
    runs: list[Run]  # of one revision; those that were named come last
    named: set[str]  # their ids
    name: str | None  # None for the checkout
    commit: str | None  # what git makes of the name


@dataclass(frozen=True)
class Base:
    name: str
    runs: list[Run]  # of one revision. There are none if it is yet to be measured
    commit: str | None  # from which it can be
    record: SignedOff | None = None
    aliases: list[str] = field(default_factory=list)  # the names that can mean no other release, for waivers


def default_suite(listing: Listing, name: str | None) -> Suite:
    """decodebench.toml, or where there is none, the only suite that the runs of that name are of."""
    runs = runs_of_suites(listing, name)
    suites = {run.suite.path: run.suite for run in runs}
    if Path(DEFAULT_FILE).exists() or not suites:
        return load_suite(to_run=False)
    if len(suites) > 1 and DEFAULT_FILE not in suites:
        raise UsageError(f"a verdict is for one suite; choose among {listed(list(suites))} with --suite")
    return suite_of(suites.get(DEFAULT_FILE) or runs[-1].suite, listing.store.folder)


def runs_of_suites(listing: Listing, name: str | None) -> list[Run]:
    """The runs that measured a suite's cells. With a name, only those that it fits."""
    runs = _measuring(listing)
    return runs_fitting(runs, name, git.commit_of(Path(), name)) if name else runs


def _measuring(listing: Listing) -> list[Run]:
    runs = (run for run in listing.heads if not run.suite.recorded)
    return [run for run in runs if listing.has_cells(run) or not (run.masks or run.remeasurements)]


class Selection:
    """Chooses among the listing's summaries, and reads only the runs that it chose."""

    def __init__(self, listing: Listing, terms: Terms) -> None:
        self._listing, self._terms, self._all = listing, terms, _measuring(listing)
        # A suite that was never run under its own path may be a copy of another, with a policy of its own.
        is_copy = not any(run.suite.path == terms.path for run in self._all)
        self._originals = {run.suite.path for run in self._all if is_copy and run.revision.suite_digest == terms.digest}
        self._runs = [run for run in self._all if self._may_be(run.suite.path)]

    def head(self, name: str | None) -> Head:
        runs = [run for run in self._runs if not run.from_git]
        commit = self._commit_of(name) if name else None
        named = runs_fitting(runs, name, commit) if name else runs
        if name and commit and not named:  # it may differ from a measured commit only in the policy
            named = runs_fitting(runs, name) or runs[-1:]
        if not named:
            raise self._nothing_named(name)
        now = provenance.revision_at(self._terms.suite.project, "", {})
        named, here = self._of_this_suite(named), (now.commit, now.uncommitted)
        named = [run for run in named if (run.revision.commit, run.revision.uncommitted) == here] or named
        named = [run for run in named if run.revision.suite_digest == self._terms.digest] or named
        if name and len({tuple(run.revision.pins) for run in named}) > 1:
            raise ambiguous(name, named)
        own = self._of_this_suite([run for run in runs if run.revision.id == named[-1].revision.id])
        ids = {run.id for run in named}
        return Head(self._listing.whole(sorted(own, key=lambda run: run.id in ids)), ids, name, commit)

    def failed_without_pins(self, latest: Run) -> bool:
        """Whether this code failed without `--with`. A trial of other versions is often the last run made."""
        plain = CodeState(latest.revision.commit, latest.revision.uncommitted, ())
        runs = [run for run in self._runs if latest.revision.pins and state_of(run) == plain]
        return any(cell.status == "fail" for run in self._listing.whole(runs) for cell in run.cells)

    def other_suites(self, latest: Run) -> list[str]:
        """The other suites that were run on the same code."""
        alike = (run.suite.path for run in self._all if state_of(run) == state_of(latest) and latest.revision.commit)
        return sorted({path for path in alike if not self._may_be(path)})

    def last_release(self, head: Release | None = None) -> Base | None:
        """A release that is signed off keeps its base, whatever is signed off later. Raises Damaged."""
        records = self._records
        if own := [at for at, each in enumerate(records) if head and each.is_of(head.key, head.runs[-1].id)]:
            records = records[: own[0]]
        records = [each for each in records if each.suite == self._terms.path] or records
        return self._signed_off(records[-1]) if records else None

    def base(self, name: str) -> Base:
        """Raises Damaged."""
        commit = self._commit_of(name)
        fitting = self._of_this_suite(runs_fitting(self._runs, name, commit))
        ids = {run.id for run in fitting}
        for record in reversed(self._records):
            if ids.intersection(record.runs) or (record.commit == commit if commit else record.name == name):
                return self._signed_off(record)
        if commit and not any(run.label == name for run in fitting):
            return self._made_of(name, self._at_commit(commit), commit)
        if not fitting:
            raise self._nothing_named(name)
        if len(set(map(state_of, fitting))) > 1:
            raise ambiguous(name, fitting)
        return self._made_of(name, fitting, fitting[-1].revision.commit)

    @cached_property
    def _records(self) -> list[SignedOff]:
        return [each for each in releases.recorded(self._listing.store) if self._may_be(each.suite)]

    def _signed_off(self, record: SignedOff) -> Base:
        runs = sorted((run for run in self._all if run.id in record.runs), key=lambda run: run.id in record.named)
        commit = record.commit or (runs[-1].revision.commit if runs else None)
        if runs:
            runs = [run for run in self._runs if run.from_git and run.revision.id == runs[-1].revision.id] + runs
        return self._made_of(record.name, runs or (self._at_commit(commit) if commit else []), commit, record)

    def _at_commit(self, commit: str) -> list[Run]:
        """The runs of that commit and of nothing more: no pins, no changes and no modules that it lacks."""
        runs = self._of_this_suite([run for run in self._runs if state_of(run) == CodeState(commit, None, ())])
        whole = zip(runs, self._listing.whole(runs), strict=True)
        return [head for head, run in whole if run.from_git or not self._terms.stray_modules(run.cells)]

    def _made_of(self, name: str, heads: list[Run], commit: str | None, record: SignedOff | None = None) -> Base:
        heads = [run for run in heads if run.revision.id == heads[-1].revision.id]
        latest = heads[-1] if heads else None
        if latest and not record:  # the rest of its revision can only be what `gate` added
            added = (run for run in self._runs if run.from_git and run.revision.id == latest.revision.id)
            heads = [*(run for run in added if run not in heads), *heads]
        names = [each for run in heads for each in (run.label, *run.revision.tags) if each and self._is_unique(each)]
        if commit and (latest is None or state_of(latest) == CodeState(commit, None, ())):
            names += [commit[:SHORT_COMMIT], commit]
        names += [run.id for run in reversed(heads)]
        shown = release_name(latest) if latest and name == latest.id else name
        return Base(shown, self._listing.whole(heads), commit, record, names or [name])

    def _is_unique(self, name: str) -> bool:
        """Whether a label or a tag was never used for another release."""
        signed = [each for each in self._records if each.name == name]
        return len(signed) <= 1 and len(set(map(state_of, runs_fitting(self._runs, name)))) == 1

    def _may_be(self, path: str) -> bool:
        """Whether the suite that was known by `path` is this one. One whose file is gone may have been renamed."""
        is_gone = path.endswith(".toml") and not (self._terms.top / path).exists()
        return path == self._terms.path or path in self._originals or (is_gone and not self._terms.suite.built_in)

    def _of_this_suite(self, runs: list[Run]) -> list[Run]:
        return [run for run in runs if run.suite.path == self._terms.path] or runs

    def _commit_of(self, name: str) -> str | None:
        """A label such as 2041 is not the start of a commit's hash."""
        commit = git.commit_of(self._terms.suite.project, name)
        is_label = any(name == run.label for run in self._runs)
        return None if commit and is_label and commit.startswith(name) else commit

    def _nothing_named(self, name: str | None) -> UsageError:
        others = runs_fitting(self._all, name) if name else self._all
        if paths := [run.suite.path for run in others if run.suite.path != self._terms.path]:
            return OtherSuites(f"{name or 'the store'} has no run of {self._terms.path}, but only of {listed(paths)}")
        if name is None:
            folder = self._listing.store.folder
            return UsageError(f"the store {folder} holds no run of a suite; make one with `decodebench gate`")
        return UsageError(f"no run has the label or id {name!r}, and git does not know that name")
