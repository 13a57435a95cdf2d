"""Sign-off: `compare`, plus the policy's limits and waivers. It only reads, and `go` is the absence of objections."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, date, datetime
from pathlib import Path

from ..compare import ChangedOutput
from ..compare.sides import Place
from ..errors import UsageError
from ..store import Damaged, Store
from ..store.index import listing_of
from ..store.listing import Listing
from ..suite import Suite
from ..support.text import counted, listed
from . import caveats, drift, failures, shipping
from .baseline import Baseline
from .coverage import Coverage
from .evidence import Evidence
from .freshness import Freshness
from .limits import Limits, needs_timing, objection_to
from .matrix import matrix_of
from .objections import Objection, grouped
from .policy import ALLOWANCES
from .reasons import Commands, reasons_of
from .report import Failure, LimitCheck, Report, Timed
from .selection import OtherSuites, Selection, default_suite
from .terms import Terms
from .trends import trends_of
from .waivers import Waivers


def decide(
    store: Store,
    head: str | None = None,
    base: str | None = None,
    *,
    suite: Suite | None = None,
    ship: Sequence[Path] = (),
    today: date | None = None,
    with_trends: bool = True,
) -> Report:
    """The report on the runs that `head` names, or on the checkout. It writes nothing: see `releases`."""
    listing = listing_of(store)
    terms, today = Terms(suite or default_suite(listing, head)), today or datetime.now(UTC).date()
    try:
        case = Case(listing, terms, head, base)
    except UsageError as error:
        if not (listing.problems or isinstance(error, OtherSuites)):  # the name may be that of a damaged run
            raise
        unmeasured = Objection("unmeasured", str(error), fix="Run it, or choose another suite with --suite.")
        objections, commands = _damage(listing.problems) or [unmeasured], Commands(terms, store, base, [])
        reasons = reasons_of([], objections, Waivers([], today, []), commands)
        return Report(
            verdict="incomplete", date=today, suite=terms.path, head=None, reasons=reasons, policy=terms.policy
        )
    if base and case.baseline and case.baseline.evidence and case.baseline.evidence.latest is case.evidence.latest:
        raise UsageError(f"--base {base} names the release itself; name an earlier one, or leave it out")
    return case.report(today, ship, with_trends)


class Case:
    """A release, its base, and the limits that it is checked against."""

    def __init__(
        self,
        listing: Listing,
        terms: Terms,
        head: str | None,
        base: str | None,
        is_release: bool = True,
        label: str | None = None,
    ) -> None:
        """Unless `is_release`, the last release is the default base even if it is this code. `label` is `gate`'s."""
        self._listing, self._terms, self._selection = listing, terms, Selection(listing, terms)
        self._head, self._problems = self._selection.head(head), list(listing.problems)
        self.evidence = Evidence(self._head.runs, terms)
        self.coverage = Coverage(self.evidence, terms, listing.store)
        self._release = self.evidence.release(head if self._head.commit else None, self._head.commit, self._head.named)
        self.baseline = None
        try:
            own = self._release if is_release else None
            if earlier := self._selection.base(base) if base else self._selection.last_release(own):
                self.baseline = Baseline(earlier, self.evidence, terms, listing)
        except Damaged as error:
            self._problems.append(str(error))
        self.limits = Limits(terms.policy, self.coverage, self.baseline)
        self._commands = Commands(terms, listing.store, base, self.evidence.revision.pins, label)

    def report(
        self,
        today: date | None = None,
        ship: Sequence[Path] = (),
        with_trends: bool = True,
        allowing: Sequence[str] = (),
    ) -> Report:
        """Builds the report. `allowing` adds to the policy's `allow`, without being mentioned in the report."""
        terms, evidence, baseline = self._terms, self.evidence, self.baseline
        today = today or datetime.now(UTC).date()
        waivers = Waivers(terms.policy.waivers, today, baseline.base.aliases if baseline else [])
        chosen = list(self.coverage.chosen.values())
        shipped = shipping.shipped_files(ship, [each for own in self.coverage.complete.values() for each in own])
        faults, open_faults = self._faults(waivers)
        failing = {(each.place, each.item) for fault in open_faults for each in fault}
        checks, open_checks = self._checks(waivers, {place for place, _ in failing})
        changed = baseline.unaccepted() if baseline else []
        outputs = [each for each in changed if ((each.workload, each.target), each.item) not in failing]
        raised = [*self._about_outputs(outputs), *self._objections(), *shipping.objections_to(shipped)]
        standing = [each for each in raised if not waivers.covering(each)]
        allowed = [each for each in standing if each.code in {*terms.policy.allow, *allowing}.intersection(ALLOWANCES)]
        blocking = [*open_checks, *(each for each in standing if each not in allowed), *waivers.expired()]
        reasons = reasons_of(open_faults, blocking, waivers, self._commands)

        not_tested = [
            f"Allowed: {each.headline}"
            for each in reasons_of([], allowed, waivers, self._commands)
            if each.code not in allowing
        ]
        not_tested += caveats.of_the_base(baseline) + caveats.of_the_cells(chosen, checks, shipped)
        if others := self._selection.other_suites(evidence.latest):
            not_tested.append(
                f"Other suites that were run on this code, each with a verdict of its own: {listed(others)}"
            )
        added_up = drift.drift_of(checks, baseline.base) if baseline else []
        remarks = drift.remarks_on(added_up, checks) + (baseline.remarks() if baseline else []) + waivers.remarks()
        waived = {(each.workload, each.target) for own in (faults, checks) for each in own if each.waiver}
        waived |= {each.place for each in raised if each.place and each not in standing}
        compared = list(baseline.cells.values()) if baseline else []
        machines = [
            evidence.latest.machine,
            *(each.machine for place in evidence.places for each in evidence.at(place)),
        ]
        return Report(
            verdict=reasons[0].effect if reasons else "go",
            date=today,
            suite=terms.path,
            head=self._release,
            base=baseline.evidence.release(baseline.base.name) if baseline and baseline.evidence else None,
            reasons=reasons,
            not_tested=not_tested + caveats.of_the_policy(terms),
            remarks=remarks + caveats.remarks(evidence, terms, faults),
            matrix=matrix_of(terms, evidence, self.coverage, reasons, waived),
            faults=faults,
            fixed=baseline.gone() if baseline else [],
            outputs=outputs,
            differences=list(dict.fromkeys(each for cell in compared for each in cell.differences)),
            limits=checks,
            latency=[
                Timed(workload=cell.workload, target=cell.target, change=cell.latency)
                for cell in compared
                if cell.latency
            ],
            drift=added_up,
            trends=trends_of(evidence, terms, self._listing) if with_trends else [],
            shipped=shipped,
            machines=list({machine.id: machine for machine in machines}.values()),
            policy=terms.policy,
        )

    def _faults(self, waivers: Waivers) -> tuple[list[Failure], list[list[Objection]]]:
        """Every failure, and for each required one that is not waived in full, the objections that are left."""
        faults, left = [], []
        for failure in failures.failures_of(self.evidence, self._terms, self.coverage):
            covers = [(each, waivers.covering(each)) for each in failures.objections_to(failure)]
            uncovered = [objection for objection, waiver in covers if waiver is None]
            failure = self.baseline.with_change(failure) if self.baseline else failure
            faults.append(failure.model_copy(update={"waiver": None if uncovered else covers[0][1]}))
            left += [uncovered] if uncovered and failure.required else []
        return faults, left

    def _checks(self, waivers: Waivers, failing: Collection[Place | None]) -> tuple[list[LimitCheck], list[Objection]]:
        """Every limit's outcome, and the objections to those that are neither met nor waived."""
        checks, left = [], []
        for check in self.limits.checks:
            if needs_timing(check) and (check.workload, check.target) in failing:
                continue  # wrong output is not worth timing
            objection = objection_to(check, self._commands.gate)
            waiver = waivers.covering(objection) if objection else None
            checks.append(check.model_copy(update={"waiver": waiver}))
            left += [objection] if objection and not waiver else []
        return checks, left

    def _about_outputs(self, outputs: list[ChangedOutput]) -> Iterator[Objection]:
        for workload, places in grouped((each.workload, (each.workload, each.target)) for each in outputs).items():
            count = len({each.item for each in outputs if each.workload == workload})
            text, fix = f"{counted(count, 'output')} changed", "Read the difference, and accept it if it is meant."
            yield from (
                Objection("changed-output", text, each, fix=fix, command=self._commands.accept) for each in places
            )

    def _objections(self) -> Iterator[Objection]:
        chosen, latest = list(self.coverage.chosen.values()), self.evidence.latest
        yield from _damage(self._problems)
        yield from Freshness(self._head, self.evidence, self._terms, self._listing.store.folder).objections(chosen)
        if self._head.name is None and not latest.label and self._selection.failed_without_pins(latest):
            text = f"the latest run was made with {listed(latest.revision.pins)}, and this code failed without"
            yield Objection("stale", text, fix=f"Put those versions in the suite, or name the run: {latest.id}.")
        yield from self.coverage.objections()
        yield from self.baseline.objections(self._commands.gate) if self.baseline else ()
        yield from self.limits.idle()
        yield from (objection for each in chosen for objection in caveats.substitutes(each))


def _damage(problems: list[str]) -> list[Objection]:
    text = f"the store has files that cannot be read, and they may contain a failure: {listed(problems)}"
    fix = "Restore them from the machine that made them; delete them only if you know what they were."
    return [Objection("damaged-store", text, fix=fix)] if problems else []
