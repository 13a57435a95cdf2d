"""Finds, by the index, the few runs of other revisions that a sign-off looks back at."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from ..compare.sides import Place, Sighting
from ..schema import Run
from ..store.cell_rows import unpacked
from ..store.listing import Listing
from .candidate import ReleaseCandidate
from .trends import MOST_POINTS

# The heads of one revision that measured a cell on the same weights and inputs, each with the state that it saw.
Point = list[tuple[Run, str]]


def for_trends(listing: Listing, candidate: ReleaseCandidate, required: Collection[Place]) -> list[Run]:
    """Oldest first, with only the cells that settle the last points. `trends_of` makes the same of them as of all."""
    wanted: dict[int, set[Place]] = defaultdict(set)
    for place, points in _points(listing, candidate, set(required)).items():
        for point in points[-MOST_POINTS:]:
            # The first gives the point its position, and the first failure or else the latest its figures.
            telling = next((head for head, state in point if state == "fail"), point[-1][0])
            for head in (point[0][0], telling):
                wanted[id(head)].add(place)
    runs = []
    for head in listing.heads:
        if head.revision.id == candidate.revision.id:
            runs += listing.whole([head])
        elif places := wanted.get(id(head)):
            run = listing.read(head)
            cells = [cell for cell in run.cells if (cell.workload, cell.target) in places]
            runs.append(run.model_copy(update={"cells": cells}))
    return runs


def _points(listing: Listing, candidate: ReleaseCandidate, required: set[Place]) -> dict[Place, list[Point]]:
    points: dict[Place, dict[tuple[str, str], Point]] = defaultdict(lambda: defaultdict(list))
    for head in listing.heads:
        if head.created > candidate.latest.created or head.revision.id == candidate.revision.id:
            continue
        rows = unpacked(listing.file_of(head).rows, "workload", "target", "state", "digest", "all_items")
        for workload, target, state, digest, all_items in rows:
            if (workload, target) in required and state not in ("error", "skipped") and all_items == "True":
                points[workload, target][head.revision.id, digest].append((head, state))
    return {place: list(own.values()) for place, own in points.items()}


def with_finding(listing: Listing, place: Place, kind: str) -> Iterator[Sighting]:
    """The cells at that place that have a finding of that kind, oldest first. Each is read when it is reached."""
    for head in listing.with_cell(*place):
        rows = unpacked(listing.file_of(head).rows, "workload", "target", "kinds")
        if any((workload, target) == place and kind in kinds.split() for workload, target, kinds in rows):
            run = listing.read(head)
            yield from (Sighting(run, cell) for cell in run.cells if (cell.workload, cell.target) == place)
