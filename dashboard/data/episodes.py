"""Where in a history each kind of finding began and ended."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

import pandas as pd

from decodebench.compare.findings import sort_findings
from decodebench.judge.base import ends_decoding

from .timeline import Timeline

# What one revision says of one kind of finding in one cell.
Sign = Literal["present", "absent", "other", "hidden", "unverified", "error", "skipped"]
OUTRANKING = ("skipped", "error", "hidden", "unverified", "absent", "other", "present")  # each outranks those before it


@dataclass(frozen=True)
class Episode:
    """Positions in the timeline. Revisions that say nothing neither begin nor end an episode."""

    last_without: int | None
    first: int
    last: int
    gone: int | None


@dataclass(frozen=True)
class FindingHistory:
    """One kind of finding in one cell, over the whole history."""

    target: str
    workload: str
    kind: str
    signs: dict[int, tuple[Sign, int]]  # by revision, with the run that shows it

    def episodes(self) -> Iterator[Episode]:
        telling = [at for at, (sign, _) in self.signs.items() if sign in ("present", "absent", "other")]
        groups = groupby(telling, key=lambda at: self.signs[at][0] == "present")
        stretches = [(present, list(places)) for present, places in groups]
        for number, (present, places) in enumerate(stretches):
            if present:
                before = stretches[number - 1][1][-1] if number else None
                after = stretches[number + 1][1][0] if number + 1 < len(stretches) else None
                yield Episode(before, places[0], places[-1], after)


def finding_histories(timeline: Timeline, kinds: Collection[str], shown: range) -> list[FindingHistory]:
    """Those seen in the `shown` revisions, which are of one history. A finding in any run of a revision counts.

    With no `kinds`, every failure that does not follow from another.
    """
    rows = timeline.rows_within(timeline.history_at(shown.start).positions)
    column = "kinds" if kinds else "root_kinds"
    in_view = rows[rows["revision"].between(shown.start, shown.stop - 1) & (rows[column] != "")]
    seen: dict[tuple[str, str], set[str]] = {}
    for target, workload, found in in_view[["target", "workload", column]].drop_duplicates().itertuples(index=False):
        if wanted := {kind for kind in found.split() if not kinds or kind in kinds}:
            seen.setdefault((target, workload), set()).update(wanted)
    places = rows.groupby(["target", "workload"], observed=True).indices
    histories = []
    for key in sorted(seen):
        own = rows.iloc[places[key]]
        histories += [FindingHistory(*key, kind, _signs(timeline, own, kind)) for kind in sorted(seen[key])]
    return histories


class _Row(NamedTuple):
    revision: int
    run: int
    sight: str
    sign: Sign


def _signs(timeline: Timeline, cells: pd.DataFrame, kind: str) -> dict[int, tuple[Sign, int]]:
    columns = [cells[name].tolist() for name in ("revision", "run", "sight", "state", "kinds")]
    rows = sorted(
        _Row(revision, run, sight, _sign(state, found.split(), kind))
        for revision, run, sight, state, found in zip(*columns, strict=True)
    )
    place = cells["workload"].iloc[0], cells["target"].iloc[0]

    def would_show(row: _Row, finder: _Row) -> bool:
        if row.sight == finder.sight:
            return True
        base, head = (timeline.sighting(each.run, place) for each in (finder, row))
        return all(each.kind != kind for each in sort_findings([base], [head])["unverified"])

    blind = {*_blind_after_a_finding(rows, would_show), *_blind_after_a_finding(rows[::-1], would_show)}
    signs: dict[int, tuple[Sign, int]] = {}
    for row in rows:
        sign = "unverified" if row in blind else row.sign
        if row.revision not in signs or OUTRANKING.index(sign) >= OUTRANKING.index(signs[row.revision][0]):
            signs[row.revision] = sign, row.run
    return signs


def _blind_after_a_finding(rows: list[_Row], would_show: Callable[[_Row, _Row], bool]) -> Iterator[_Row]:
    """Those that lack it and could not have shown it, up to the first that could."""
    finder, blind_sights = None, set[str]()
    for row in rows:
        if row.sign == "present":
            finder, blind_sights = row, set()
        elif finder and row.sign in ("absent", "other") and row.revision != finder.revision:
            if row.sight in blind_sights or not would_show(row, finder):
                blind_sights.add(row.sight)
                yield row
            else:
                finder = None


def _sign(state: str, found: list[str], kind: str) -> Sign:
    if kind in found:
        return "present"
    if state == "fail":
        return "hidden" if any(map(ends_decoding, found)) else "other"
    if state == "error":
        return "error"
    return "skipped" if state == "skipped" else "absent"
