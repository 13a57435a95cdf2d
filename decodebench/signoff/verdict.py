"""Weighs a store's evidence against the policy. Anything short of full evidence is a reason, and `go` has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path

from ..errors import UsageError
from ..schema import Machine, Run
from ..store import Damaged, Store
from ..store.index import listing_of
from ..store.listing import Listing
from ..support.text import command, listed
from . import caveats, checkout, earlier_runs, narrowing, releases
from .baseline import Baseline
from .candidate import ReleaseCandidate
from .coverage import Coverage
from .failures import blocking, conflicts_of, failures_of
from .footprints import AtHand, never_added, not_vouched_for
from .limits import Limits, reasons_from
from .matrix import matrix_of
from .report import Reason, Release, Report, RunSummary, Shipped, Verdict, describe
from .repository import UNKNOWN_COMMIT, Repository
from .selection import Head, Selection
from .terms import Terms, terms_named_by
from .trends import trends_of
from .waivers import Waivers

WORST_FIRST: list[Verdict] = ["no-go", "incomplete", "go"]


@dataclass(frozen=True)
class _Case:
    """What the suites of a release share."""

    listing: Listing
    selection: Selection
    found: Head
    head: str | None
    base: str | None
    today: date
    shipped: list[Shipped]
    reasons: list[Reason]
    with_trends: bool


def decide(
    store: Store,
    head: str | None = None,
    base: str | None = None,
    *,
    terms: Terms | None = None,
    ship: Sequence[Path] = (),
    today: date | None = None,
    with_trends: bool = True,
) -> Report:
    """Each suite of the release is held to its own policy, and the worst leads. Writes nothing: see `releases`."""
    listing = listing_of(store)
    unreadable = listing.problems
    today = today or datetime.now(UTC).date()
    selection = Selection(listing)
    try:
        found = selection.head(head, terms)
    except UsageError:
        if not unreadable:
            raise
        found = Head()  # the name may be that of a run that cannot be read
    if not found.suites and not unreadable:
        raise UsageError(f"the store {store.folder} holds no run of a suite; make one with `decodebench run`")
    reasons = _unreadable(unreadable) + found.reasons
    if not found.suites:
        terms = terms or terms_named_by([], store)
        suite, policy = terms.file.name, terms.policy
        return Report(verdict="incomplete", date=today, suite=suite, head=None, reasons=reasons, policy=policy)

    candidates = [selection.candidate(each.named, each.terms) for each in found.suites]
    coverages = [Coverage(own, own.terms, listing) for own in candidates]
    shipped = checkout.shipped_files(ship, coverages)
    reasons += checkout.unmeasured(shipped)
    case = _Case(listing, selection, found, head, base, today, shipped, reasons, with_trends)
    reports = [_weigh(case, *each) for each in zip(candidates, coverages, strict=True)]
    worst, *others = sorted(reports, key=lambda report: WORST_FIRST.index(report.verdict))
    return worst.model_copy(update={"other_suites": others, "remarks": found.remarks + worst.remarks})


def _weigh(case: _Case, candidate: ReleaseCandidate, coverage: Coverage) -> Report:
    store, today, shipped = case.listing.store, case.today, case.shipped
    terms, policy, reasons = candidate.terms, candidate.terms.policy, list(case.reasons)
    chosen = list(filter(None, map(coverage.chosen, coverage.required)))
    cells = [each.cell for each in chosen]
    baseline, untested = None, []
    try:
        if earlier := case.selection.base(candidate, case.base, alone=len(case.found.suites) == 1):
            baseline = Baseline(earlier, candidate, coverage.required)
            if case.selection.succeeds(candidate.latest, earlier.latest):
                reasons += narrowing.dropped(baseline, candidate, releases.places_signed(store, earlier))
        else:
            untested.append(
                "No base: this is a first release, so WER, latency and instructions were held to no earlier one"
            )
    except Damaged as error:
        reasons.append(Reason(effect="incomplete", text=str(error), fix="Restore the files, or name one with --base."))

    waivers = Waivers(policy.waivers, today, case.listing)
    failures = [waivers.applied(failure) for failure in failures_of(candidate, policy, coverage)]
    if baseline:
        failures = list(map(baseline.with_change, failures))
    limits = Limits(policy, candidate, coverage, baseline)
    checks = [waivers.applied(check) if check.exceeded else check for check in limits.checks]
    conflicts = conflicts_of(candidate)

    reasons += blocking(failures) + waivers.expired() + reasons_from(checks, _remeasure(candidate, baseline, store))
    reasons += baseline.lost_checks() + baseline.loosened() if baseline else []
    reasons += _changes(case, candidate, coverage)
    reasons += coverage.gaps() + limits.idle() + caveats.substitutes(candidate, cells) + caveats.unjudged(chosen)
    untested += not_vouched_for(coverage) + caveats.eased_tolerances(chosen)
    untested += [f"Allowed by the policy: {each.headline}" for each in reasons if each.allowance in policy.allow]
    reasons = [_with_a_command(each, case, coverage) for each in reasons if each.allowance not in policy.allow]
    reasons.sort(key=lambda each: each.effect != "no-go")

    remarks = (baseline.remarks() if baseline else []) + waivers.remarks()
    if conflicts:
        disputed = [(conflict.workload, conflict.target) for conflict in conflicts]
        remarks.append(f"Runs of this release disagree: {describe(disputed)}")
    past = earlier_runs.for_trends(case.listing, candidate, coverage.required) if case.with_trends else []
    verdict: Verdict = reasons[0].effect if reasons else "go"
    return Report(
        verdict=verdict,
        date=today,
        suite=terms.file.name,
        head=_release(candidate),
        base=_release(baseline.candidate) if baseline else None,
        reasons=reasons,
        not_tested=untested + caveats.not_tested(terms, cells, checks, shipped, has_base=baseline is not None),
        remarks=remarks + caveats.remarks(candidate, policy, coverage, failures),
        matrix=matrix_of(terms, candidate, coverage, failures, checks),
        faults=failures,
        fixed=baseline.gone() if baseline else [],
        conflicts=conflicts,
        differences=baseline.differences if baseline else [],
        limits=checks,
        latency=baseline.latency() if baseline else [],
        trends=trends_of(candidate, past, coverage.required),
        shipped=shipped,
        machines=_machines(candidate),
        policy=policy,
    )


def _with_a_command(reason: Reason, case: _Case, coverage: Coverage) -> Reason:
    """Once its fix is made, its cells are measured again. If it has none, the verdict is asked for again."""
    if reason.command:
        return reason
    places = [place for place in reason.places if place in coverage.required]
    if places or reason.allowance == "uncommitted":
        return reason.model_copy(update={"command": coverage.command(places)})
    options = [("--base", case.base)] if case.base else []
    again = command("signoff", *filter(None, [case.head]), options=options, store=case.listing.store.folder)
    return reason.model_copy(update={"command": again})


def _changes(case: _Case, candidate: ReleaseCandidate, coverage: Coverage) -> list[Reason]:
    """Why the release at hand may not be the one that was measured."""
    terms, name, revision = candidate.terms, case.head, candidate.revision
    repository = case.selection.repository(terms.project, terms.file)
    reasons = checkout.changes_since(candidate, terms, coverage)
    on_purpose = name is not None and not _is_the_latest_label(name, candidate, case.listing.heads, repository)
    if terms.digest == revision.suite_digest:
        reasons += AtHand(candidate, case.listing.store.folder, repository, on_purpose).reasons(coverage)
        if name and revision.commit and (name in revision.tags or revision.commit.startswith(name)):
            reasons += never_added(candidate, coverage, repository)
    if revision.git_refused:
        reasons.append(UNKNOWN_COMMIT)
    elif name is None or any(name in (run.label, *run.revision.tags) for run in candidate.runs):
        moved = repository.reasons(revision, name, coverage.command())
        if not moved and (here := case.selection.other_checkout(candidate.latest, terms)):
            moved = here.reasons(revision, name, "")
        reasons += moved
    return reasons


def _is_the_latest_label(name: str, candidate: ReleaseCandidate, runs: list[Run], repository: Repository) -> bool:
    """A label that git does not know pins no code. Until another release follows, it stands for the files at hand."""
    if name != candidate.latest.label or name in candidate.revision.tags or repository.commit_named(name):
        return False
    later = (run for run in runs if run.created > candidate.latest.created)
    return not any(
        (run.label or run.revision.tags) and run.revision.commit != candidate.revision.commit for run in later
    )


def _unreadable(problems: list[str]) -> list[Reason]:
    text = f"the store has runs that cannot be read, and they may hold a failure: {listed(problems)}"
    fix = "Restore them from the machine that made them; delete them only if you know what they were."
    return [Reason(effect="incomplete", text=text, fix=fix)] if problems else []


def _remeasure(candidate: ReleaseCandidate, baseline: Baseline | None, store: Store) -> str:
    if baseline is None:
        return ""
    return command("compare", baseline.candidate.latest.id, candidate.latest.id, "--remeasure", store=store.folder)


def _sources(candidate: ReleaseCandidate) -> list[Run]:
    used = {each.run.id for each in candidate.evidence} | {candidate.latest.id}
    return sorted((run for run in candidate.runs if run.id in used), key=lambda run: (run.created, run.id))


def _machines(candidate: ReleaseCandidate) -> list[Machine]:
    used = [run.machine for run in _sources(candidate)] + [
        each.run.machine_of(each.cell) for each in candidate.evidence
    ]
    return list({machine.id: machine for machine in used}.values())


def _release(candidate: ReleaseCandidate) -> Release:
    named = {run.id for run in candidate.named}
    runs = [
        RunSummary(
            **run.model_dump(include={"id", "label", "created", "shard", "interrupted"}),
            named=run.id in named,
            machine=run.machine.id,
            cells=len(run.cells),
        )
        for run in _sources(candidate)
    ]
    return Release(name=candidate.name, key=candidate.key, revision=candidate.revision, runs=runs)
