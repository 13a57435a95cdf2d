"""Checks the required cells against the policy's limits. A limit is met only when it is shown to be."""

from collections.abc import Iterator

from ..compare.quality import decoded
from ..compare.sides import Place, Sighting
from ..families.languages import falls_under
from ..schema import Cell, ItemResult
from . import accuracy_limits, cost_limits
from .baseline import Baseline
from .coverage import Coverage
from .objections import Objection
from .policy import DEFAULT_LIMIT, MEASURES, Limit, Measure, Policy
from .readings import Reading
from .report import LimitCheck

TRANSCRIPT_MEASURES = ("max_wer", "min_word_accuracy_ratio", "max_wer_increase")
BASE_MEASURES = ("max_wer_increase", "max_latency_ratio", "max_instruction_ratio", "max_memory_ratio", "max_size_ratio")
# The margin that a printed waiver adds to a figure, as a share of it, so that it still covers a new measurement.
ROOM = {"max_latency_s": 0.1, "max_latency_ratio": 0.05, "max_memory_ratio": 0.02, "max_instruction_ratio": 0.002}


class Limits:
    def __init__(self, policy: Policy, coverage: Coverage, baseline: Baseline | None) -> None:
        self._policy, self._coverage, self._baseline = policy, coverage, baseline
        self._used: set[tuple[int, Measure]] = set()
        checks = (check for place in coverage.chosen for check in self._check(place))
        self.checks = list({repr(check): check for check in checks}.values())

    def idle(self) -> Iterator[Objection]:
        """Objections to written limits that apply to no required cell. There are none while cells are missing."""
        for at, limit in enumerate(self._policy.limits if all(self._coverage.complete.values()) else ()):
            for measure in MEASURES:
                if getattr(limit, measure) is not None and (id(limit), measure) not in self._used:
                    text = f"no required cell falls under signoff.limits.{at}.{measure}"
                    yield Objection(measure, text, fix="Correct or remove the limit.")

    def _check(self, place: Place) -> Iterator[LimitCheck]:
        wanted = set(self._coverage.items(place))
        for measured in self._coverage.complete[place]:  # every measurement, so that a retry clears nothing
            items = [item for item in measured.cell.items if item.id in wanted]
            for measure in MEASURES:
                for limit, own in self._limits_over(measured.cell, items, measure):
                    self._used.add((id(limit), measure))
                    bound: float = getattr(limit, measure)
                    for reading in self._read(measure, bound, measured, own):
                        yield LimitCheck(
                            workload=place[0],
                            target=place[1],
                            measure=measure,
                            limit=bound,
                            written=limit is not DEFAULT_LIMIT,
                            outcome=reading.outcome,
                            detail=f"in {limit.language}, {reading.detail}" if limit.language else reading.detail,
                            figure=reading.figure,
                            fix=reading.fix,
                        )

    def _limits_over(
        self, cell: Cell, items: list[ItemResult], measure: Measure
    ) -> list[tuple[Limit, list[ItemResult]]]:
        """The limits on `measure`, each with the items that it covers. A narrower limit overrides a broader one."""
        if measure in TRANSCRIPT_MEASURES:
            items = [item for item in items if item.audio_sha256]
        elif measure == "min_token_accuracy" and cell.sampled:
            return []
        limits = [limit for limit in (*self._policy.limits, DEFAULT_LIMIT) if getattr(limit, measure) is not None]
        facts = {"precision": cell.precision, "target": cell.target, "workload": cell.workload}
        ruling = {each: _ruling(limits, facts, each) for each in {item.named_language for item in items}}
        found = []
        for limit in limits:
            if own := [item for item in items if any(limit is each for each in ruling[item.named_language])]:
                found.append((limit, own))
        return found

    def _read(self, measure: Measure, bound: float, measured: Sighting, items: list[ItemResult]) -> list[Reading]:
        match measure:
            case "min_token_accuracy":
                return accuracy_limits.token_accuracy(items, bound)
            case "max_wer":
                return accuracy_limits.error_rates(items, bound)
            case "min_word_accuracy_ratio":
                return accuracy_limits.word_accuracy(items, bound)
            case "max_latency_s":
                return cost_limits.latency(self._coverage.complete[measured.place], bound)
        if not (self._baseline and (compared := self._baseline.cells.get(measured.place))):
            return []  # the report says that once, and not for each limit
        base, head = self._baseline.sides[measured.place]
        # Under emulation, instructions take the place of time and memory.
        emulated = any(each.cell.placement and each.cell.placement.emulated for each in (*base, *head))
        emulated = emulated or compared.instructions is not None
        match measure:
            case "max_size_ratio":
                return cost_limits.size_ratio(compared, bound)
            case "max_instruction_ratio":
                return cost_limits.instruction_ratio(base, head, bound) if emulated else []
            case "max_latency_ratio" | "max_memory_ratio":
                is_real = compared.latency and compared.latency.remeasurable
                return cost_limits.paired_ratio(compared.latency, measure, bound) if is_real or not emulated else []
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


def is_merely_untested(check: LimitCheck) -> bool:
    """Whether this is a default limit that had nothing to apply to, and so blocks nothing."""
    return check.outcome == "unapplied" and not check.written


def needs_timing(check: LimitCheck) -> bool:
    return check.outcome == "inconclusive" and check.measure in cost_limits.PAIRED


def objection_to(check: LimitCheck, gate: str) -> Objection | None:
    """The objection that a limit's outcome raises, if any. `gate` is the command that runs paired timing."""
    if check.outcome == "met" or is_merely_untested(check):
        return None
    words = {"broken": "is broken", "inconclusive": "is not shown to hold", "unapplied": "could not be applied"}
    fixes = {"broken": "Fix what made it worse, or waive this figure.", "unapplied": "Narrow the limit, or waive it."}
    return Objection(
        check.measure,
        f"{check.measure} {words[check.outcome]}: {check.detail}",
        (check.workload, check.target),
        "no-go" if check.outcome == "broken" else "incomplete",
        fix=check.fix or fixes.get(check.outcome, ""),
        command=gate if needs_timing(check) and not check.fix else "",
        waivable=True,
        against_the_base=check.measure in BASE_MEASURES and check.outcome != "unapplied",
        figure=check.figure,
        room=(check.figure or 0) * ROOM.get(check.measure, 0),
    )
