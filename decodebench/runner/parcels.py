"""A cell packed for a machine that shares no files with this one: its plan, and its files' hashes."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from ..environments import requirements
from ..families.checkpoints import Checkpoint
from ..plan import Case, Plan, Target
from ..support import cache
from ..targets.base import backend_of
from .measuring import Place
from .surroundings import own_code_digest


@dataclass(frozen=True)
class Parcel:
    plan: Plan  # of the one cell
    files: dict[Path, str]  # where each lies on the sender → SHA-256
    wheels: dict[str, Path]  # the wheels that pins name, by their keys in the cache
    code: str
    fresh: bool

    def plan_under(self, root: Path) -> Plan:
        """The plan with every path moved under `root`, where the receiving machine has the files."""
        plan = self.plan
        return replace(
            plan,
            suite_file=under(root, plan.suite_file),
            project=under(root, plan.project),
            cases={name: _case_under(root, case) for name, case in plan.cases.items()},
            targets={name: _target_under(root, target) for name, target in plan.targets.items()},
        )


def can_travel(plan: Plan, place: Place) -> bool:
    """Whether a cell can run elsewhere. Not with a local board, or code or an interpreter that opens unknown files."""
    target = plan.targets[place[1]]
    backend = backend_of(target)
    on_this_disk = any(" @ file:" in pin for pin in _pins(plan, target))
    return not (backend.runs_theirs or backend.unseen_parts or on_this_disk or plan.reference.python)


def pack(plan: Plan, place: Place, fresh: bool) -> Parcel:
    case, target = plan.cases[place[0]], plan.targets[place[1]]
    checkpoint = Checkpoint(case.model.name, case.folder)
    files = [*checkpoint.settings, *checkpoint.weights, *(item.audio for item in case.items if item.audio)]
    for own_file in backend_of(target).keys.own_files:
        files += filter(Path.is_file, [Path(own_file), *Path(own_file).glob("*")])
    wheels = {wheel.parent.name: wheel for pin in _pins(plan, target) if (wheel := requirements.wheel_of(pin))}
    one_cell = replace(
        plan,
        suite=plan.suite.model_copy(update={"items": {}}),
        cells=[place],
        cases={case.name: case},
        targets={target.name: target},
    )
    digests = {path: cache.file_digest(path) for path in [*files, *wheels.values()]}
    return Parcel(one_cell, digests, wheels, own_code_digest(), fresh)


def under(root: Path, path: Path) -> Path:
    """The absolute path moved under `root`, normalised first so that `..` cannot lead out of it."""
    return root / os.path.abspath(path).lstrip("/")  # noqa: PTH100 (resolve() would follow this machine's links)


def _pins(plan: Plan, target: Target) -> list[str]:
    return [*target.pins.values(), *plan.reference.pins.values()]


def _case_under(root: Path, case: Case) -> Case:
    items = [replace(item, audio=item.audio and under(root, item.audio)) for item in case.items]
    return replace(case, folder=under(root, case.folder), items=items)


def _target_under(root: Path, target: Target) -> Target:
    named = (key for key in backend_of(target).keys.paths if target.keys.get(key))
    return replace(target, keys=target.keys | {key: str(under(root, Path(target.keys[key]))) for key in named})
