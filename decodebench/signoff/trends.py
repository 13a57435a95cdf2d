"""Each required cell over the revisions that led up to the candidate."""

from collections import defaultdict

from ..compare.sides import Place, Sighting
from ..compare.times import is_one_measurement
from ..judge.accuracy import rate_under
from ..schema import Run
from .candidate import ReleaseCandidate
from .report import Trend, TrendPoint, release_name

MOST_POINTS = 12


def trends_of(candidate: ReleaseCandidate, runs: list[Run], required: list[Place]) -> list[Trend]:
    earlier: dict[Place, list[Sighting]] = defaultdict(list)
    for run in runs:
        if run.created <= candidate.latest.created:
            for each in (Sighting(run, cell) for cell in run.cells):
                earlier[each.place].append(each)
    trends = []
    for place in required:
        own = _whole(candidate.at(place))
        past = [each for each in _whole(earlier[place]) if all(each.cell is not mine.cell for mine in own)]
        # A failure stands for its revision, as it does in the verdict.
        states: dict[tuple[str, str | None], Sighting] = {}
        for each in past:
            key = each.run.revision.id, each.cell.workload_digest
            if key not in states or states[key].cell.status != "fail":
                states[key] = each
        if own and states:
            last = max(reversed(own), key=lambda each: each.cell.status == "fail")
            shown = [*states.values(), last][-MOST_POINTS:]
            points = [_point(each, shown[:at], last) for at, each in enumerate(shown)]
            trends.append(Trend(workload=place[0], target=place[1], points=points))
    return trends


def _whole(evidence: list[Sighting]) -> list[Sighting]:
    """A run of one item would read as a jump in the series."""
    return [each for each in evidence if each.measured and len(each.cell.items) >= len(each.item_digests)]


def _point(measured: Sighting, earlier: list[Sighting], last: Sighting) -> TrendPoint:
    cell, latency = measured.cell, measured.cell.latency
    wer, cer = (rate_under("whisper", cell, unit) for unit in ("word", "character"))
    alike = (measured.machine.id, cell.inputs_digest) == (last.machine.id, last.cell.inputs_digest)
    repeated = any(is_one_measurement(measured, each) for each in earlier)
    return TrendPoint(
        name=release_name(measured.run),
        failed=cell.status == "fail",
        token_accuracy=cell.token_accuracy,
        error_rate=cer if wer is None else wer,
        median_s=latency.median_s if latency and alike and not (latency.emulated or latency.busy or repeated) else None,
    )
