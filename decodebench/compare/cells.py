"""Compares two sides cell by cell, and says what the head left unmeasured."""

from collections.abc import Collection, Sequence

from ..errors import UsageError
from ..schema import Cell, Run
from .blindness import lost_checks
from .differences import differences
from .findings import sort_findings
from .instructions import instruction_change
from .outputs import changed_outputs
from .quality import decoded, forward_calls, lost_transcripts, qualities
from .renames import former_places
from .results import CellComparison, Comparison, Difference, Side
from .sides import Place, Sighting, fullest, item_key, require_one_side, sightings, worst
from .speed import latency_change
from .strictness import loosened


def compare(
    base: Sequence[Run], head: Sequence[Run], *, targets: Collection[str] = (), workloads: Collection[str] = ()
) -> Comparison:
    """Each side is the runs of one revision. Every cell of either side is listed, unless the filters leave it out."""
    require_one_side(base, "base")
    require_one_side(head, "head")
    base, head = apart(base, head)
    before, after = sightings(base), sightings(head)
    former = former_places(before, after)
    listed = [place for place in after | before if place not in former.values()]
    places = _chosen(listed, targets, workloads)
    timings = [run for run in head if run.remeasurements]
    cells = []
    for place in places:
        old, new = before.get(former.get(place, place), []), after.get(place, [])
        gap = _gap(old, new, named=place[1] in targets) if new else _absence(place, old, head)
        cell = compare_sightings(place, old, new, timings, gap)
        cells.append(_renamed(cell, former[place]) if place in former else cell)
    return Comparison(base=_side(base), head=_side(head), cells=cells)


def compare_cells(base_run: Run, base: Cell, head_run: Run, head: Cell) -> CellComparison:
    """Any two cells, such as two targets of one run. The result bears the head's names."""
    old, new = [Sighting(base_run, base)], [Sighting(head_run, head)]
    result = compare_sightings((head.workload, head.target), old, new, [], _gap(old, new, named=True))
    # Two targets may well differ in precision, and in what is counted.
    counts = result.instructions
    if counts and base.target != head.target:
        counts = counts.model_copy(update={"lost": False})
    return result.model_copy(update={"loosened": [], "instructions": counts})


def compare_sightings(
    place: Place, base: list[Sighting], head: list[Sighting], timings: Sequence[Run], gap: str | None = None
) -> CellComparison:
    """One cell, as the runs of each side saw it. `timings` are the runs that may hold its paired times."""
    sizes = [chosen.cell.model_bytes if (chosen := fullest(side)) else None for side in (base, head)]
    old = worst(base) if base else None
    new = worst(head) if head else None
    return CellComparison(
        workload=place[0],
        target=place[1],
        base_status=old.cell.status if old else None,
        head_status=new.cell.status if new else None,
        renamed_from=None,
        outputs=changed_outputs(base, head),
        model_bytes=(sizes[0], sizes[1]),
        gap=gap,
        lost_checks=lost_checks(base, head),
        lost_transcripts=lost_transcripts(decoded(base), decoded(head)),
        loosened=loosened(base, head),
        differences=differences(old, new) if old and new and old.measured and new.measured else [],
        quality=qualities(base, head),
        forward_calls=forward_calls(base, head),
        instructions=instruction_change(base, head),
        latency=latency_change(base, head, timings),
        **sort_findings(base, head),
    )


def apart(base: Sequence[Run], head: Sequence[Run]) -> tuple[Sequence[Run], Sequence[Run]]:
    """Drops the runs that both sides have. A tag covers every run of its commit, so the sides can overlap."""
    shared = {run.id for run in base if run.cells} & {run.id for run in head}

    def own(side: Sequence[Run]) -> Sequence[Run]:
        rest = [run for run in side if run.id not in shared]
        return rest if any(run.cells for run in rest) else side

    return own(base), own(head)


def _renamed(cell: CellComparison, former: Place) -> CellComparison:
    name = Difference(aspect="name", base=" on ".join(former), head=f"{cell.workload} on {cell.target}")
    return cell.model_copy(update={"renamed_from": former, "differences": [name, *cell.differences]})


def _side(runs: Sequence[Run]) -> Side:
    return Side(revision=runs[-1].revision, runs=[run.id for run in runs])


def _chosen(places: list[Place], targets: Collection[str], workloads: Collection[str]) -> list[Place]:
    _require_known("workload", workloads, {workload for workload, _ in places})
    _require_known("target", targets, {target for _, target in places})
    return [
        (workload, target)
        for workload, target in places
        if (not workloads or workload in workloads) and (not targets or target in targets)
    ]


def _require_known(what: str, names: Collection[str], known: set[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"neither side has the {what} {name!r}; they have {', '.join(sorted(known)) or 'none'}")


def _absence(place: Place, base: list[Sighting], head: Sequence[Run]) -> str | None:
    """A cell that was taken out of the suite is not missing."""
    workload, target = place
    # A built-in target can be run without being listed.
    unlisted = all(target not in each.run.suite.targets for each in base)
    expected = any(workload in run.suite.workloads and (unlisted or target in run.suite.targets) for run in head)
    return "the head has no run of it" if expected and worst(base).measured else None


def _gap(base: list[Sighting], head: list[Sighting], named: bool) -> str | None:
    old = worst(base) if base else None
    new = worst(head)
    if not new.measured:
        expected = named or new.cell.status == "error" or (old and old.measured)
        return f"{new.cell.status}: {new.cell.reason}" if expected else None
    # `run --item` is the one way to decode part of a workload, and it changes the digest as an edit of the suite does.
    if (
        old
        and old.run.revision.suite_digest == new.run.revision.suite_digest
        and old.cell.workload == new.cell.workload
    ):
        decoded = {item_key(item) for each in head if each.measured for item in each.cell.items}
        wanted = {item_key(item) for item in old.cell.items}
        if decoded < wanted:
            return f"the head decoded {len(decoded)} of the base's {len(wanted)} items"
    ids = {item.id for each in head if each.measured for item in each.cell.items}
    if old and len(ids) < len(old.cell.items) and ids < new.item_digests.keys():
        return f"the head decoded {len(ids)} of its {len(new.item_digests)} items"
    return None
