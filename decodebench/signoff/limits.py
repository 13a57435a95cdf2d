"""Holds the required cells to the policy's limits on accuracy and latency."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import Literal

from ..compare.sides import Place, Sighting
from ..families.languages import falls_under
from ..judge.accuracy import error_rate
from ..schema import Cell, ItemResult
from ..support import cache
from ..support.text import counted
from .baseline import Baseline
from .candidate import ReleaseCandidate
from .coverage import Coverage
from .policy import DEFAULT_LIMIT, ID_LENGTH, MEASURES, Limit, Measure, Policy
from .report import LimitCheck, Reason

ROUNDING = 1e-9
RATES = {"word": "WER", "character": "CER"}
TRANSCRIPT_MEASURES = ("max_wer", "min_word_accuracy_ratio", "max_wer_increase")
BASE_MEASURES = ("max_wer_increase", "max_latency_ratio")
NO_TRANSCRIPTS = "the clips have no transcripts"
WAIVED_SLOWDOWN = 1.25  # times vary, so a waiver is bound to a band of this width rather than to one figure


@dataclass(frozen=True)
class Reading:
    outcome: Literal["met", "broken", "unapplied", "inconclusive"]
    detail: str
    identity: object = None  # what a waiver is bound to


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
                        identity = reading.detail if reading.identity is None else reading.identity
                        yield LimitCheck(
                            id=cache.digest(*place, measure, bound, scope, identity)[:ID_LENGTH],
                            workload=place[0],
                            target=place[1],
                            measure=measure,
                            limit=bound,
                            written=limit is not DEFAULT_LIMIT,
                            outcome=reading.outcome,
                            detail=scope + reading.detail,
                        )

    def _limits_over(
        self, cell: Cell, items: list[ItemResult], measure: Measure
    ) -> list[tuple[Limit, list[ItemResult]]]:
        """Each item falls under the limits that select it, except those that another one narrows."""
        if measure in TRANSCRIPT_MEASURES:
            items = [item for item in items if item.audio_sha256]
        elif measure == "min_token_accuracy" and cell.reference is None:  # sampled
            return []
        limits = [limit for limit in (*self._policy.limits, DEFAULT_LIMIT) if getattr(limit, measure) is not None]
        facts = {"precision": cell.precision, "target": cell.target, "workload": cell.workload}
        found = []
        languages = {item.language for item in items}
        ruling = {each: _ruling(limits, facts, each) for each in languages}
        for limit in limits:
            if own := [item for item in items if any(limit is each for each in ruling[item.language])]:
                found.append((limit, own))
        return found

    def _read(
        self, measure: Measure, bound: float, measured: Sighting, items: list[ItemResult], whole: list[Sighting]
    ) -> list[Reading]:
        if measure in BASE_MEASURES and self._baseline is None:
            return [Reading("unapplied", "there is no base")]
        match measure:
            case "min_token_accuracy":
                readings, lacking = _token_accuracy(items, bound), "nothing could be compared with the reference"
            case "max_wer":
                readings, lacking = _error_rates(items, bound), NO_TRANSCRIPTS
            case "min_word_accuracy_ratio":
                readings, lacking = _word_accuracy(items, bound), "the reference has no transcript to match"
            case "max_wer_increase":
                readings = self._error_increase(measured.place, items, bound)
                lacking = "the base decoded none of these clips"
            case "max_latency_s":
                readings, lacking = _latency(whole, bound), _why_untimed(measured.cell)
            case "max_latency_ratio":
                return [self._latency_ratio(measured, bound)]
        if measure in TRANSCRIPT_MEASURES and not any(item.text_errors for item in items):
            lacking = NO_TRANSCRIPTS
        return readings or [Reading("unapplied", lacking)]

    def _error_increase(self, place: Place, items: list[ItemResult], bound: float) -> list[Reading]:
        assert self._baseline
        allowed = f"it may rise by {bound * 100:g} points" if bound else "it must not rise"
        return [
            _reading(
                each.head - each.base <= bound + ROUNDING,
                f"{each.measure.upper()} went from the base's {each.base:.2%} to {each.head:.2%} over "
                f"{counted(each.items, 'clip')}; {allowed}",
            )
            for each in self._baseline.transcript_errors(place, {item.id for item in items})
        ]

    def _latency_ratio(self, measured: Sighting, bound: float) -> Reading:
        compared = self._baseline.cells.get(measured.place) if self._baseline else None
        change = compared.latency if compared else None
        if change is None:
            return Reading("unapplied", "the cell was not timed on both sides")
        if change.ratio is None:
            return Reading("unapplied", change.reason)
        if change.interval is None:
            return Reading("inconclusive", f"{change.ratio:.2f}× the base's time, but {change.reason}")
        low, high = change.interval
        detail = f"{change.ratio:.2f}× the base's time ({low:.2f} to {high:.2f}); the limit is {bound:g}×"
        if high <= bound:
            return Reading("met", detail)
        if change.ratio > bound and (change.verdict == "slower" or low > bound):
            return Reading("broken", detail, _band(change.ratio / bound))
        return Reading("inconclusive", detail)


def _ruling(limits: list[Limit], facts: dict[str, str], language: str | None) -> list[Limit]:
    def selects(limit: Limit) -> bool:
        spoken = {"language": limit.language} if limit.language and falls_under(language, limit.language) else {}
        return limit.selectors.items() <= (facts | spoken).items()

    fitting = [limit for limit in limits if selects(limit)]
    fitting = [limit for limit in fitting if limit is not DEFAULT_LIMIT] or fitting
    return [each for each in fitting if not any(each.selectors.keys() < other.selectors.keys() for other in fitting)]


def _reading(met: bool, detail: str) -> Reading:
    return Reading("met" if met else "broken", detail)


def _band(excess: float) -> int:
    return math.ceil(math.log(excess, WAIVED_SLOWDOWN))


def _token_accuracy(items: list[ItemResult], bound: float) -> list[Reading]:
    compared = [(each.token_accuracy, max(1, len(each.reference_tokens or ()))) for each in items]
    weighed = [(accuracy, length) for accuracy, length in compared if accuracy is not None]
    if not weighed:
        return []
    value = sum(accuracy * length for accuracy, length in weighed) / sum(length for _, length in weighed)
    detail = f"token accuracy is {value:.2%} over {counted(len(weighed), 'item')}; the floor is {bound * 100:g}%"
    return _with_left_out([_reading(value >= bound - ROUNDING, detail)], len(items) - len(weighed), "a reference")


def _error_rates(items: list[ItemResult], bound: float) -> list[Reading]:
    rates = {name: error_rate((item.text_errors for item in items), unit) for unit, name in RATES.items()}
    readings = [
        _reading(rate <= bound + ROUNDING, f"{name} is {rate:.2%}; the limit is {bound * 100:g}%")
        for name, rate in rates.items()
        if rate is not None
    ]
    return _with_left_out(readings, sum(item.text_errors is None for item in items), "a transcript")


def _word_accuracy(items: list[ItemResult], bound: float) -> list[Reading]:
    both = [item for item in items if item.text_errors and item.reference_text_errors]
    readings = []
    for unit in RATES:
        own = error_rate((item.text_errors for item in both), unit)
        reference = error_rate((item.reference_text_errors for item in both), unit)
        if reference is not None and reference >= 1:
            readings.append(Reading("unapplied", f"fp32 itself has no {unit} accuracy to keep"))
        elif own is not None and reference is not None:
            accuracy, expected = max(0.0, 1 - own), max(0.0, 1 - reference)
            detail = (
                f"{unit} accuracy is {accuracy:.2%} to fp32's {expected:.2%}; it must keep {bound * 100:g}% of that"
            )
            readings.append(_reading(accuracy >= bound * expected - ROUNDING, detail))
    return _with_left_out(readings, len(items) - len(both), "a transcript or a reference")


def _with_left_out(readings: list[Reading], count: int, lacking: str) -> list[Reading]:
    """Readings that cover only some of the items are followed by one for the `count` others."""
    if readings and count:
        return [*readings, Reading("unapplied", f"{counted(count, 'item')} without {lacking}")]
    return readings


def _latency(whole: list[Sighting], bound: float) -> list[Reading]:
    """One reading for each machine, over all its processes."""
    times: dict[str, list[float]] = defaultdict(list)
    for each in whole:
        if (latency := each.cell.latency) and not latency.emulated:
            own = [median(process.total_s) for process in latency.processes if process.total_s]
            times[each.run.machine.id] += own or [latency.median_s]
    readings = []
    for machine, own in times.items():
        spread = f" ({min(own):.3g} to {max(own):.3g} over {len(own)} processes)" if len(own) > 1 else ""
        detail = f"{median(own):.3g} s{spread} on machine {machine}; the limit is {bound:g} s"
        if min(own) > bound:
            readings.append(Reading("broken", detail, [machine, _band(median(own) / bound)]))
        else:
            readings.append(Reading("met" if max(own) <= bound else "inconclusive", detail))
    return readings


def _why_untimed(cell: Cell) -> str:
    return "emulated times say nothing of a device's speed" if cell.latency else "the cell was not timed"


def reasons_from(checks: list[LimitCheck], remeasure: str) -> list[Reason]:
    """A default that cannot be applied blocks nothing: the report lists it as not tested."""
    alike: dict[tuple[Measure, str], list[LimitCheck]] = defaultdict(list)
    for check in checks:
        undecided = check.written and check.outcome in ("unapplied", "inconclusive")
        if undecided or (check.outcome == "broken" and not check.waiver):
            alike[check.measure, check.outcome].append(check)
    reasons = []
    for (measure, outcome), own in alike.items():
        places = list(dict.fromkeys((check.workload, check.target) for check in own))
        detail = own[0].detail
        if others := len({check.detail for check in own}) - 1:
            detail += f" (and {others} more; see Limits)"
        if outcome == "broken":
            text, ids = f"{measure} is broken: {detail}", [check.id for check in own]
            reason = Reason(effect="no-go", text=text, places=places, ids=ids)
        elif outcome == "unapplied":
            text = f"{measure} could not be applied: {detail}"
            reason = Reason(effect="incomplete", text=text, places=places, allowance="unapplied-limit")
        else:
            text = f"{measure} is inconclusive: {detail}"
            command = remeasure if measure == "max_latency_ratio" else ""
            reason = Reason(
                effect="incomplete", text=text, places=places, command=command, allowance="inconclusive-limit"
            )
        reasons.append(reason)
    return reasons
