"""Where in a history each kind of finding began and ended."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import pandas as pd

from decodebench.judge.base import ends_decoding

# What one revision says of one kind of finding in one cell.
Sign = Literal["present", "absent", "other", "hidden", "error", "skipped"]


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


def finding_histories(rows: pd.DataFrame, kinds: Collection[str], shown: range) -> list[FindingHistory]:
    """Those seen in the `shown` revisions. With no `kinds`, every failure that does not follow from another.

    `rows` holds every run's cells: a finding in any run of a revision counts.
    """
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
        histories += [FindingHistory(*key, kind, _signs(own, kind)) for kind in sorted(seen[key])]
    return histories


def _signs(rows: pd.DataFrame, kind: str) -> dict[int, tuple[Sign, int]]:
    order = ("skipped", "error", "hidden", "absent", "other", "present")  # the last outranks the others
    signs: dict[int, tuple[Sign, int]] = {}
    columns = [rows[name].tolist() for name in ("revision", "run", "state", "kinds")]
    for revision, run, state, found in zip(*columns, strict=True):
        sign = _sign(state, found.split(), kind)
        if revision not in signs or order.index(sign) >= order.index(signs[revision][0]):
            signs[revision] = sign, run
    return dict(sorted(signs.items()))


def _sign(state: str, found: list[str], kind: str) -> Sign:
    if kind in found:
        return "present"
    if state == "fail":
        return "hidden" if any(map(ends_decoding, found)) else "other"
    if state == "error":
        return "error"
    return "skipped" if state == "skipped" else "absent"
