"""Weighs a store's evidence against the policy. Anything short of full evidence is a reason, and `go` has none."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from pathlib import Path

from ..errors import UsageError
from ..schema import Run
from ..store import Damaged, Store
from ..support.text import command, listed
from . import caveats, checkout, selection
from .baseline import Baseline
from .candidate import ReleaseCandidate
from .coverage import Coverage
from .failures import blocking, conflicts_of, failures_of
from .limits import Limits, reasons_from
from .matrix import matrix_of
from .report import Reason, Release, Report, RunSummary, Verdict, describe
from .terms import Terms, terms_named_by
from .trends import trends_of
from .waivers import Waivers


def decide(
    store: Store,
    head: str | None = None,
    base: str | None = None,
    *,
    terms: Terms | None = None,
    ship: Sequence[Path] = (),
    today: date | None = None,
) -> Report:
    """By default, on the terms of the suite that the head's runs name. Writes nothing: see `releases.record`."""
    runs, unreadable = store.runs()
    today = today or datetime.now(UTC).date()
    try:
        named = selection.head_runs(runs, head, terms.digest if terms else None)
    except UsageError:
        if not unreadable:
            raise
        named = []  # the name may be that of a run that cannot be read
    if not named and not unreadable:
        raise UsageError(f"the store {store.folder} holds no run of a suite; make one with `decodebench run`")
    terms = terms or terms_named_by(named, store)
    policy = terms.policy
    reasons = _unreadable(unreadable)
    if not named:
        return Report(
            verdict="incomplete", date=today, suite=terms.file.name, head=None, reasons=reasons, policy=policy
        )

    candidate = ReleaseCandidate(named, runs, terms)
    coverage = Coverage(candidate, terms, store, runs)
    cells = [chosen.cell for place in coverage.required if (chosen := coverage.chosen(place))]
    baseline, untested = None, []
    try:
        if earlier := selection.base_of(candidate, base, runs, terms, store):
            baseline = Baseline(earlier, candidate, coverage.required)
        else:
            untested.append("No base: this is a first release, so WER and latency were held to no earlier one")
    except Damaged as error:
        reasons.append(Reason(effect="incomplete", text=str(error), fix="Restore the files, or name one with --base."))

    waivers = Waivers(policy.waivers, today)
    failures = [waivers.applied(failure) for failure in failures_of(candidate, policy, coverage)]
    if baseline:
        failures = list(map(baseline.with_change, failures))
    limits = Limits(policy, candidate, coverage, baseline)
    checks = [waivers.applied(check) if check.exceeded else check for check in limits.checks]
    shipped = checkout.shipped_files(ship, coverage)
    conflicts = conflicts_of(candidate)

    reasons += blocking(failures) + waivers.expired() + reasons_from(checks, _remeasure(candidate, baseline, store))
    reasons += baseline.lost_checks() if baseline else []
    reasons += checkout.changes_since(candidate, terms, coverage)
    if head is None:
        reasons += checkout.moved_on(candidate.revision, terms, store.folder, coverage)
    reasons += coverage.gaps() + limits.idle() + caveats.substitutes(candidate, cells) + checkout.unmeasured(shipped)
    untested += [f"Allowed by the policy: {each.headline}" for each in reasons if each.allowance in policy.allow]
    reasons = [each for each in reasons if each.allowance not in policy.allow]
    reasons.sort(key=lambda each: each.effect != "no-go")

    remarks = (baseline.remarks() if baseline else []) + waivers.remarks()
    if conflicts:
        disputed = [(conflict.workload, conflict.target) for conflict in conflicts]
        remarks.append(f"Runs of this release disagree: {describe(disputed)}")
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
        trends=trends_of(candidate, runs, coverage.required),
        shipped=shipped,
        machines=list({run.machine.id: run.machine for run in _sources(candidate)}.values()),
        policy=policy,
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
