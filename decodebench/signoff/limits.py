"""Holds the required cells to the policy's limits on accuracy, latency and instructions."""

from collections import defaultdict
from collections.abc import Iterator

from ..compare.quality import decoded
from ..compare.sides import Place, Sighting
from ..families.languages import falls_under
from ..schema import Cell, ItemResult
from ..support import cache
from . import accuracy_limits, instruction_limits, latency_limits
from .baseline import Baseline
from .candidate import ReleaseCandidate
from .coverage import Coverage
from .policy import DEFAULT_LIMIT, ID_LENGTH, MEASURES, Limit, Measure, Policy
from .readings import Reading
from .report import LimitCheck, Reason

TRANSCRIPT_MEASURES = ("max_wer", "min_word_accuracy_ratio", "max_wer_increase")
BASE_MEASURES = ("max_wer_increase", "max_latency_ratio", "max_instruction_ratio")


class Limits:
    def __init__(
        self, policy: Policy, candidate: ReleaseCandidate, coverage: Coverage, baseline: Baseline | None
    ) -> None:
        self._policy, self._candidate, self._coverage, self._baseline = policy, candidate, coverage, baseline
        self._used: set[tuple[int, Measure]] = set()
        self.checks = list({check.id: check for place in coverage.required for check in self._check(place)}.values())

    def idle(self) -> list[Reason]:
        """Written limits that no required cell fell under. While cells are missing, that is too early to tell."""
        if not all(self._coverage.complete.values()):
            return []
        written = ((at, limit, measure) for at, limit in enumerate(self._policy.limits) for measure in MEASURES)
        return [
            Reason(
                effect="incomplete",
                text=f"signoff.limits.{at}.{measure} could not be applied: no required cell falls under it",
                fix="Correct or remove the limit.",
                allowance="unapplied-limit",
            )
            for at, limit, measure in written
            if getattr(limit, measure) is not None and (id(limit), measure) not in self._used
        ]

    def _check(self, place: Place) -> Iterator[LimitCheck]:
        # Every run that decoded all the items is held to the limits, so that a second try clears nothing.
        whole = [each for each in self._candidate.at(place) if each.measured and not self._coverage.missing_items(each)]
        wanted = set(self._coverage.items(place))
        for measured in whole:
            items = [item for item in measured.cell.items if item.id in wanted]
            for measure in MEASURES:
                for limit, own in self._limits_over(measured.cell, items, measure):
                    self._used.add((id(limit), measure))
                    bound: float = getattr(limit, measure)
                    scope = f"in {limit.language}, " if limit.language else ""
                    for reading in self._read(measure, bound, measured, own, whole):
                        yield LimitCheck(
                            id=self._id(reading, *place, measure, bound, scope),
                            workload=place[0],
                            target=place[1],
                            measure=measure,
                            limit=bound,
                            written=limit is not DEFAULT_LIMIT,
                            outcome=reading.outcome,
                            detail=scope + reading.detail,
                            exceeded=reading.exceeded,
                            lost=reading.lost,
                            fix=reading.fix,
                        )

    def _id(self, reading: Reading, *limit: object) -> str:
        """A former id lives on for as long as a waiver names it."""
        identity = reading.detail if reading.identity is None else reading.identity
        current, *former = (cache.digest(*limit, each)[:ID_LENGTH] for each in (identity, *reading.former_identities))
        waived = {each for waiver in self._policy.waivers for each in waiver.findings}
        return next((each for each in (current, *former) if each in waived), current)

    def _limits_over(
        self, cell: Cell, items: list[ItemResult], measure: Measure
    ) -> list[tuple[Limit, list[ItemResult]]]:
        """Each item falls under the limits that select it, except those that another one narrows."""
        if measure in TRANSCRIPT_MEASURES:
            items = [item for item in items if item.audio_sha256]
        elif measure == "min_token_accuracy" and cell.sampled:
            return []
        if measure == "max_instruction_ratio" and not self._can_be_counted((cell.workload, cell.target)):
            return []
        limits = [limit for limit in (*self._policy.limits, DEFAULT_LIMIT) if getattr(limit, measure) is not None]
        facts = {"precision": cell.precision, "target": cell.target, "workload": cell.workload}
        found = []
        languages = {item.named_language for item in items}
        ruling = {each: _ruling(limits, facts, each) for each in languages}
        for limit in limits:
            if own := [item for item in items if any(limit is each for each in ruling[item.named_language])]:
                found.append((limit, own))
        return found

    def _can_be_counted(self, place: Place) -> bool:
        base = self._baseline.sides(place)[0] if self._baseline else []
        return instruction_limits.can_be_counted([*base, *self._candidate.at(place)])

    def _read(
        self, measure: Measure, bound: float, measured: Sighting, items: list[ItemResult], whole: list[Sighting]
    ) -> list[Reading]:
        match measure:
            case "min_token_accuracy":
                return accuracy_limits.token_accuracy(items, bound)
            case "max_wer":
                return accuracy_limits.error_rates(items, bound)
            case "min_word_accuracy_ratio":
                return accuracy_limits.word_accuracy(items, bound)
            case "max_latency_s":
                return latency_limits.latency(measured, whole, bound)
        if self._baseline is None:
            return [Reading("unapplied", "there is no base")]
        base, head = self._baseline.sides(measured.place)
        if measure == "max_latency_ratio":
            return [latency_limits.latency_ratio(self._baseline.cells.get(measured.place), base, head, bound)]
        if measure == "max_instruction_ratio":
            return [instruction_limits.instruction_ratio(base, head, bound)]
        ids = {item.id for item in items}
        own = [item for item in decoded(head) if item.id in ids]
        return accuracy_limits.error_increase(decoded(base), own, bound, len(items) == len(measured.cell.items))


def _ruling(limits: list[Limit], facts: dict[str, str], language: str | None) -> list[Limit]:
    def selects(limit: Limit) -> bool:
        spoken = {"language": limit.language} if limit.language and falls_under(language, limit.language) else {}
        return limit.selectors.items() <= (facts | spoken).items()

    fitting = [limit for limit in limits if selects(limit)]
    fitting = [limit for limit in fitting if limit is not DEFAULT_LIMIT] or fitting
    return [each for each in fitting if not any(each.selectors.keys() < other.selectors.keys() for other in fitting)]


def reasons_from(checks: list[LimitCheck], remeasure: str) -> list[Reason]:
    alike: dict[tuple[Measure, str, bool, str], list[LimitCheck]] = defaultdict(list)
    for check in checks:
        if check.outcome != "met" and not check.waiver and not is_merely_untested(check):
            alike[check.measure, check.outcome, check.exceeded, check.fix].append(check)
    return [_reason(own, remeasure) for own in alike.values()]


def is_merely_untested(check: LimitCheck) -> bool:
    """A default that shows nothing wrong, and lacks nothing that the base had, blocks nothing."""
    return check.outcome != "met" and not (check.written or check.exceeded or check.lost)


def _reason(alike: list[LimitCheck], remeasure: str) -> Reason:
    first, ids = alike[0], [check.id for check in alike]
    places = list(dict.fromkeys((check.workload, check.target) for check in alike))
    measure, detail, fix = first.measure, first.detail, first.fix
    if others := len({check.detail for check in alike}) - 1:
        detail += f" (and {others} more; see Limits)"
    if first.outcome == "broken":
        fix = fix or "Mend what made it worse and measure again, or waive this figure."
        return Reason(effect="no-go", text=f"{measure} is broken: {detail}", places=places, fix=fix, ids=ids)
    if first.outcome == "unapplied":
        text = f"{measure} could not be applied: {detail}"
        return Reason(effect="incomplete", text=text, places=places, fix=fix, allowance="unapplied-limit")
    command = remeasure if measure == "max_latency_ratio" and not fix else ""
    if first.exceeded:  # so no blanket allowance covers it, but only a waiver of this figure
        text = f"{measure} may be broken: {detail}"
        return Reason(effect="incomplete", text=text, places=places, fix=fix, command=command, ids=ids)
    text = f"{measure} is inconclusive: {detail}"
    return Reason(
        effect="incomplete", text=text, places=places, fix=fix, command=command, allowance="inconclusive-limit"
    )
