"""Bisects releases or commits for the first that shows the bad end's symptoms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from ..compare import CellComparison, Comparison, LatencyChange, compare
from ..compare.remeasure import remeasure
from ..errors import CannotMeasure
from ..schema import FORMAT, Record, Run
from ..store import Store
from ..suite import Suite
from ..support import progress
from . import points
from .points import Point

Verdict = Literal["good", "bad", "unknown"]
SLOWER = "slower"
MORE_CALLS = "more forward calls"
MORE_INSTRUCTIONS = "more instructions"


class Symptom(Record):
    workload: str
    target: str
    what: str  # a finding's kind, a measure that rose, or SLOWER
    least_ratio: float | None = None  # of a slowdown: the low end of its interval


class Trial(Record):
    revision: str
    verdict: Verdict
    run: str
    reason: str | None = None


class Bisection(Record):
    format: int = FORMAT
    package: str
    first_bad: str | None = None  # None if nothing changed, or if it is not known which candidate it is
    last_good: str | None = None
    mended: bool = False  # the good end is the later one, so `last_good` is the first release without the fault
    candidates: list[str] = []
    symptoms: list[Symptom] = []
    steps: list[Trial] = []


def search(count: int, verdict_at: Callable[[int], Verdict]) -> tuple[int, int]:
    """The last good and the first bad index, given that 0 is good and the last is bad. Any between are unknown."""
    good, bad, unknown = 0, count - 1, set[int]()
    while untried := [at for at in range(good + 1, bad) if at not in unknown]:
        at = min(untried, key=lambda each: abs(2 * each - good - bad))
        verdict = verdict_at(at)
        if verdict == "unknown":
            unknown.add(at)
        elif verdict == "good":
            good = at
        else:
            bad = at
    return good, bad


def signs_of(cell: CellComparison) -> list[str]:
    """What is worse than at the good end, the surest first."""
    signs: list[str] = list(dict.fromkeys(finding.kind for finding in cell.new))
    signs += [f"higher {each.measure}" for each in cell.quality if each.regressed or each.clips_needed]
    if cell.forward_calls and cell.forward_calls.rose:
        signs.append(MORE_CALLS)
    if cell.instructions and cell.instructions.rose:
        signs.append(MORE_INSTRUCTIONS)
    if cell.latency and cell.latency.verdict == "slower":
        signs.append(SLOWER)
    return signs


def verdict_on(comparison: Comparison, symptoms: Sequence[Symptom]) -> tuple[Verdict, str | None]:
    """A revision's verdict, and why if unknown. An error or another fault may hide a symptom, so gives unknown."""
    doubts = []
    for symptom in symptoms:
        cell = comparison.cell(symptom.workload, symptom.target)
        if cell and symptom.what in signs_of(cell):
            return "bad", None
        if cell is None or cell.gap or cell.head_status not in ("pass", "fail"):
            doubts.append((cell and cell.gap) or "it was not measured")
        elif cell.new:
            doubts.append(f"it fails in another way: {cell.new[0].kind}")
        elif symptom.what == SLOWER and not _is_clear_of(symptom, cell.latency):
            doubts.append(cell.latency.reason if cell.latency else "it was not timed")
        elif symptom.what == MORE_INSTRUCTIONS and (reason := _why_counts_cannot_tell(cell)):
            doubts.append(reason)
    return ("unknown", doubts[0]) if doubts else ("good", None)


def _why_counts_cannot_tell(cell: CellComparison) -> str | None:
    change = cell.instructions
    if change is None:
        return "its instructions were not counted"
    return change.reason if change.verdict == "inconclusive" or change.lost else None


def _is_clear_of(slowdown: Symptom, latency: LatencyChange | None) -> bool:
    """Whether timing rules out the slowdown. Excluding half of a large one is far quicker than proving equality."""
    if latency is None:
        return False
    halfway = (slowdown.least_ratio or 1) ** 0.5
    return latency.verdict != "inconclusive" or bool(latency.interval and latency.interval[1] < halfway)


@dataclass
class Bisector:
    line: Sequence[Point]  # from the good end to the bad one
    suite: Suite
    store: Store
    kind: str | None = None  # only this kind of finding
    slowdown_budget_s: float | None = None  # for timing a cell at one point; None looks for findings
    instructions: bool = False  # look only for a rise in instructions

    def run(self, targets: Sequence[str], workloads: Sequence[str]) -> Bisection:
        good, bad = self.line[0], self.line[-1]
        base, head = self._measure(good, targets, workloads), self._measure(bad, targets, workloads)
        ends = self._compare(base, head)
        symptoms = self._symptoms(ends)
        if not symptoms:
            self._require_evidence(base, head, ends)
            steps = [Trial(revision=each.name, verdict="good", run=run.id) for each, run in ((good, base), (bad, head))]
            return Bisection(package=good.package, steps=steps)
        steps = [
            Trial(revision=good.name, verdict="good", run=base.id),
            Trial(revision=bad.name, verdict="bad", run=head.id),
        ]
        suspect_targets = list(dict.fromkeys(each.target for each in symptoms))
        suspect_workloads = list(dict.fromkeys(each.workload for each in symptoms))

        def verdict_at(at: int) -> Verdict:
            run = self._measure(self.line[at], suspect_targets, suspect_workloads)
            verdict, reason = verdict_on(self._compare(base, run), symptoms)
            steps.append(Trial(revision=self.line[at].name, verdict=verdict, run=run.id, reason=reason))
            progress.notice(f"{self.line[at].label} is {'stepped over: ' + reason if reason else verdict}")
            return verdict

        last_good, first_bad = search(len(self.line), verdict_at)
        candidates = [point.name for point in self.line[last_good + 1 : first_bad + 1]]
        return Bisection(
            package=good.package,
            first_bad=candidates[0] if len(candidates) == 1 else None,
            last_good=self.line[last_good].name,
            candidates=candidates,
            symptoms=symptoms,
            steps=steps,
        )

    def _measure(self, point: Point, targets: Sequence[str], workloads: Sequence[str]) -> Run:
        progress.notice(f"Measuring {point.label}")
        return points.measure(point, self.suite, self.store, targets, workloads)

    def _compare(self, base: Run, head: Run) -> Comparison:
        if self.slowdown_budget_s is None:
            return compare([base], [head])
        return remeasure([base], [head], self.store, budget_s=self.slowdown_budget_s, suite=self.suite)

    def _symptoms(self, ends: Comparison) -> list[Symptom]:
        """The symptoms to bisect for. New findings take priority, since other regressions mostly follow from them."""
        found = []
        any_new = any(cell.new for cell in ends.cells)
        for cell in ends.cells:
            if not {cell.base_status, cell.head_status} <= {"pass", "fail"}:
                continue
            for sign in self._followed_signs(cell, any_new):
                ratio = None
                if sign == SLOWER and cell.latency and cell.latency.interval:
                    ratio = cell.latency.interval[0]
                found.append(Symptom(workload=cell.workload, target=cell.target, what=sign, least_ratio=ratio))
        return found

    def _followed_signs(self, cell: CellComparison, any_new: bool) -> list[str]:
        signs, kinds = signs_of(cell), {finding.kind for finding in cell.new}
        if self.slowdown_budget_s is not None:
            return [sign for sign in signs if sign in (MORE_CALLS, SLOWER)]
        if self.instructions:
            return [sign for sign in signs if sign == MORE_INSTRUCTIONS]
        if self.kind:
            return [self.kind] if self.kind in kinds else []
        if any_new:
            return [sign for sign in signs if sign in kinds]
        return [sign for sign in signs if sign != SLOWER]

    def _require_evidence(self, base: Run, head: Run, ends: Comparison) -> None:
        """Raises unless the ends were measured well enough to say nothing changed. Ignores cells skipped at both."""
        for cell in ends.cells:
            statuses = {cell.base_status, cell.head_status}
            if statuses == {"skipped"} and not ends.incomplete:
                continue
            for run in (base, head):
                for own in run.cells:
                    is_this_cell = (own.workload, own.target) == (cell.workload, cell.target)
                    if is_this_cell and own.status not in ("pass", "fail"):
                        raise CannotMeasure(f"{own.workload} on {own.target} at {run.label}: {own.reason}")
            if self.slowdown_budget_s is not None and (not cell.latency or cell.latency.verdict == "inconclusive"):
                reason = cell.latency.reason if cell.latency else "it was not timed at both ends"
                raise CannotMeasure(f"it is not known whether {cell.workload} on {cell.target} slowed down: {reason}")
            if self._needs_a_count(cell) and (doubt := _why_counts_cannot_tell(cell)):
                place = f"{cell.workload} on {cell.target}"
                raise CannotMeasure(f"it is not known whether {place} executes more instructions: {doubt}")

    def _needs_a_count(self, cell: CellComparison) -> bool:
        if self.kind or self.slowdown_budget_s is not None:
            return False
        return self.instructions or bool(cell.instructions and (cell.instructions.suspect or cell.instructions.lost))
