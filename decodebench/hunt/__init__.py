"""Searches for decoding faults that no workload was written for. docs/hunt.md says how."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from ..defaults import HUNTED_CASES
from ..errors import CannotMeasure, UsageError
from ..measure.provenance import new_id
from ..schema.hunts import Hunt, HuntedFault
from ..store import Store
from ..store.hunts import add_hunt, hunt_folder, read_hunts
from ..suite.file import Suite
from .folders import Catch, Folders
from .grounds import grounds_of, plan_hunt
from .known import is_new
from .search import Search
from .small_models import small_suite
from .waivers import remarks_on, waived_by, waivers_of

__all__ = ["exit_code", "run_hunt"]

MOST_CASES = 1_000_000


def run_hunt(
    suite: Suite | None,
    store: Store,
    *,
    targets: Sequence[str] = (),
    pins: Sequence[str] = (),
    cases: int = HUNTED_CASES,
    seed: int = 0,
    out: Path | None = None,
) -> Hunt:
    """Retries this suite's stored faults, then `cases` random cases. Without a suite it uses the small models.

    The paths in the result lead to `out`, or else into the store.
    """
    if not 1 <= cases <= MOST_CASES:
        raise UsageError(f"--cases must be from 1 to {MOST_CASES:,}")
    started, small = time.monotonic(), suite is None
    suite = suite or small_suite()
    waivers, name = waivers_of(suite), None if small else suite.known_as
    plan, notes = plan_hunt(suite, targets, pins, small)
    store.prepare()
    _prepare(out)
    earlier, damaged = read_hunts(store)
    search = Search(plan, seed, [fault for hunt in earlier if hunt.suite == name for fault in hunt.faults])
    try:
        search.run(grounds_of(suite, plan), cases)
        stopped = None
    except KeyboardInterrupt:
        stopped = "the hunt was interrupted"
    except CannotMeasure as error:
        if not search.tally.cases:
            raise
        stopped = str(error)
    now, catches = datetime.now(UTC), []
    for catch in search.catches():
        marks = {"new": is_new(catch.fault, earlier), "waived": waived_by(waivers, catch.fault, now.date())}
        catches.append(replace(catch, fault=catch.fault.model_copy(update=marks)))
    hunted = [waiver for waiver in waivers if waiver.target in plan.targets]
    notes += remarks_on(hunted, [catch.fault for catch in catches], now.date())
    hunt = Hunt(
        id=new_id(now),
        created=now,
        suite=name,
        targets=list(plan.targets),
        pins=list(plan.pins.values()),
        seed=seed,
        seconds=round(time.monotonic() - started, 1),
        interrupted=stopped is not None,
        notes=[*notes, *search.notes, *damaged, *filter(None, [stopped])],
        **search.tally.summary(),
    )
    return _keep(hunt, catches, Folders(suite, plan, small), store, out)


def exit_code(hunt: Hunt, only_new: bool = False) -> int:
    if any(fault.new or not only_new for fault in hunt.faults if not fault.waived):
        return 1
    judged = hunt.outcomes.get("pass") or hunt.outcomes.get("fail")
    return 3 if hunt.interrupted or hunt.outcomes.get("error") or not judged else 0


def _prepare(out: Path | None) -> None:
    try:
        if out:
            out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out: cannot make the folder {out}: {error.strerror}") from None


def _keep(hunt: Hunt, catches: list[Catch], folders: Folders, store: Store, out: Path | None) -> Hunt:
    """Writes the hunt and its faults' folders to the store, and the folders to `out` too."""
    try:
        stored = folders.write_all(catches, hunt_folder(store, hunt.id))
        add_hunt(store, hunt.model_copy(update={"faults": [_relative_to(store.folder, each) for each in stored]}))
        return hunt.model_copy(update={"faults": folders.write_all(catches, out) if out else stored})
    except OSError as error:
        raise CannotMeasure(f"cannot write the faults' files: {error}") from error


def _relative_to(folder: Path, fault: HuntedFault) -> HuntedFault:
    paths = fault.model_dump(include={"suite", "script", "report"})
    return fault.model_copy(update={key: str(Path(path).relative_to(folder)) for key, path in paths.items()})
