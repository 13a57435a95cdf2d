"""Two targets of one run, side by side: what the second saves, and what it loses."""

from collections.abc import Sequence

from ..errors import UsageError
from ..judge.accuracy import rescored
from ..schema import Cell, ItemResult, Record, Run
from ..support.validation import suggest
from .options import OptionDifference, option_differences
from .quality import qualities
from .results import Quality
from .sides import Sighting, item_key, require_one_side, sightings, worst


class Side(Record):
    status: str
    reason: str | None
    unobserved: list[str]
    model_bytes: int | None
    seconds: float | None
    times_count: bool  # they are neither emulated nor all from a busy machine
    real_time_factor: float | None
    tokens_per_s: float | None
    instructions: int | None
    peak_memory: int | None
    token_accuracy: float | None
    wer: float | None
    wer_interval: tuple[float, float] | None
    cer: float | None
    cer_interval: tuple[float, float] | None


class WorseItem(Record):
    id: str
    unit: str  # word or character against a transcript, or else token against the reference
    errors: tuple[int, int]
    length: int
    texts: tuple[str, str]


class WorkloadPair(Record):
    workload: str
    sides: tuple[Side, Side]
    other_options: list[OptionDifference]  # so the figures are not like for like
    speed_up: float | None  # None unless both times count, and are of one machine
    quality: list[Quality]
    worse: list[WorseItem]  # worst first
    better: int  # items


class TargetComparison(Record):
    targets: tuple[str, str]
    workloads: list[WorkloadPair]
    only_on_one: list[str]  # workloads
    failing_alone: list[str] = []  # those of them that the second target ran, and failed

    @property
    def regressed(self) -> bool:
        return bool(self.failing_alone) or any(
            pair.sides[1].status == "fail" or any(each.regressed for each in pair.quality) for pair in self.workloads
        )

    @property
    def incomplete(self) -> bool:
        unmeasured = any(side.status in ("error", "skipped") for pair in self.workloads for side in pair.sides)
        return unmeasured or any(each.clips_needed for pair in self.workloads for each in pair.quality)


def compare_targets(runs: Sequence[Run], names: tuple[str, str], workloads: Sequence[str] = ()) -> TargetComparison:
    require_one_side(runs, "name")
    found = sightings(runs)
    known_workloads, known_targets = (list(dict.fromkeys(place[part] for place in found)) for part in (0, 1))
    for kind, wanted, known in (("target", names, known_targets), ("workload", workloads, known_workloads)):
        for name in (name for name in wanted if name not in known):
            raise UsageError(f"the run has no {kind} {name!r}; {suggest(name, known)}")
    if names[0] == names[1]:
        raise UsageError("--targets takes two different targets")
    pairs, only_on_one = [], []
    for workload in workloads or known_workloads:
        sides = [found[workload, name] for name in names if (workload, name) in found]
        if len(sides) == 2:
            pairs.append(_pair(worst(sides[0]), worst(sides[1])))
        elif sides:
            only_on_one.append(workload)
    if not pairs:
        raise UsageError(f"no workload ran on both {names[0]} and {names[1]}")
    alone = {workload: worst(own) for workload in only_on_one if (own := found.get((workload, names[1])))}
    failing = [workload for workload, each in alone.items() if each.cell.status == "fail"]
    return TargetComparison(targets=names, workloads=pairs, only_on_one=only_on_one, failing_alone=failing)


def _pair(first: Sighting, second: Sighting) -> WorkloadPair:
    cells = rescored(first.cell), rescored(second.cell)
    old, new = map(_side, cells)
    timed_items = {cell.latency and cell.latency.items for cell in cells}
    alike = old.times_count and new.times_count and first.machine.id == second.machine.id and len(timed_items) == 1
    before = {item_key(item): item for item in cells[0].items}
    changes = [_change(before[item_key(item)], item) for item in cells[1].items if item_key(item) in before]
    worse = [each for each in changes if each.errors[1] > each.errors[0]]
    return WorkloadPair(
        workload=first.cell.workload,
        sides=(old, new),
        other_options=option_differences(*cells),
        speed_up=old.seconds / new.seconds if alike and old.seconds and new.seconds else None,
        quality=qualities([first], [second]),
        worse=sorted(worse, key=lambda each: each.errors[0] - each.errors[1]),
        better=sum(each.errors[1] < each.errors[0] for each in changes),
    )


def _side(cell: Cell) -> Side:
    latency = cell.latency
    peaks = [each.peak_memory for each in latency.processes if each.peak_memory] if latency else []
    shared = ("status", "reason", "model_bytes", "token_accuracy", "wer", "wer_interval", "cer", "cer_interval")
    return Side(
        **{name: getattr(cell, name) for name in shared},
        unobserved=cell.unobserved,
        seconds=latency.median_s if latency else None,
        times_count=bool(latency and not (latency.emulated or latency.busy)),
        real_time_factor=latency.real_time_factor if latency else None,
        tokens_per_s=latency.tokens_per_s if latency else None,
        instructions=cell.instructions.total if cell.instructions else None,
        peak_memory=max(peaks, default=None),
    )


def _change(old: ItemResult, new: ItemResult) -> WorseItem:
    texts = old.text, new.text
    if (before := old.text_errors) and (after := new.text_errors):
        return WorseItem(
            id=new.id, unit=after.unit, errors=(before.errors, after.errors), length=after.length, texts=texts
        )
    errors = old.token_errors or 0, new.token_errors or 0
    return WorseItem(id=new.id, unit="token", errors=errors, length=len(new.reference_tokens or ()), texts=texts)
