"""The points of a package's history, which are releases or commits, and a run at one of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from .. import runner
from ..environments import sources
from ..errors import CannotMeasure, UsageError
from ..schema import Run
from ..store import Store
from ..suite import Suite, planning
from ..support.git import git
from ..support.validation import suggest
from ..targets.base import backend_of, libraries


@dataclass(frozen=True)
class Point:
    package: str
    name: str  # a version, or a commit in full
    repository: Path | None = None

    @classmethod
    def release(cls, package: str, version: Version) -> "Point":
        return cls(package, str(version))

    @property
    def pin(self) -> str:
        return sources.pin_of_commit(self.package, self.name) if self.repository else f"{self.package}=={self.name}"

    @property
    def label(self) -> str:
        return f"{self.package} {self.name[:8] if self.repository else self.name}"

    def build(self) -> None:
        if self.repository and (built := sources.build_commit(self.repository, self.name)) != self.pin:
            raise UsageError(f"--repo: {self.label} builds {built.split()[0]}, not {self.package}")


def package_name(text: str) -> str:
    package = str(canonicalize_name(text))
    if not package.replace("-", "").isalnum() or package.startswith("-"):
        raise UsageError(f"{text!r} is not a package's name; {suggest(text, libraries())}")
    return package


def targets_using(suite: Suite, package: str, targets: Sequence[str], workloads: Sequence[str]) -> list[str]:
    """The chosen targets that use `package`. Any other would pass at every point and say nothing about it."""
    planned = list(dict.fromkeys(target for _, target in planning.choose_cells(suite, targets, workloads)))
    using = [name for name in planned if backend_of(planning.plan_target(suite, name, {})).uses(package)]
    if not using or (targets and using != planned):
        idle = ", ".join(name for name in planned if name not in using)
        raise UsageError(f"{package} is in no environment of {idle}, so its history there would test nothing")
    return using


def targets_counted(suite: Suite, candidates: Sequence[str], named: bool) -> list[str]:
    """The candidates whose instructions are counted. Raises if there is none, or the user named another."""
    counted = [name for name in candidates if backend_of(planning.plan_target(suite, name, {})).emulated]
    others = ", ".join(name for name in candidates if name not in counted)
    if not counted or (named and others):
        raise UsageError(f"--instructions: they are counted only on an emulated tflite-arm target, and not on {others}")
    return counted


def repository_at(path: Path) -> Path:
    if not path.is_dir() or git(path, "rev-parse", "--show-prefix") != "":
        raise UsageError(f"--repo: {path} is not the top folder of a git repository")
    return path.resolve()


def commit_named(repository: Path, name: str) -> str:
    commit = git(repository, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    if not commit:
        raise UsageError(f"{repository.name} has no commit {name!r}")
    return commit


def commits_between(repository: Path, first: str, last: str) -> list[str]:
    """The first-parent commits from `first` to `last`, both included, oldest first."""
    start, end = commit_named(repository, first), commit_named(repository, last)
    if git(repository, "merge-base", "--is-ancestor", start, end) is None:
        raise UsageError(f"{first} is not an ancestor of {last}; give the older commit first")
    listed = git(repository, "rev-list", "--first-parent", "--reverse", f"{start}..{end}")
    return [start, *(listed or "").split()]


def commits_named(repository: Path, arguments: Sequence[str]) -> list[str]:
    """The commits that the arguments name. As in git and asv, a range A..B leaves out A."""
    found = []
    for text in arguments:
        first, dots, last = text.partition("..")
        found += commits_between(repository, first, last or "HEAD")[1:] if dots else [commit_named(repository, text)]
    if not found:
        raise UsageError(f"{' '.join(arguments)} holds no commit; A..B starts after A")
    return list(dict.fromkeys(found))


def measure(point: Point, suite: Suite, store: Store, targets: Sequence[str], workloads: Sequence[str]) -> Run:
    """Runs the suite at a point and stores the run. If the point does not build, every cell is an error."""
    plan = planning.make_plan(suite, targets=targets, workloads=workloads, pins=[point.pin])
    try:
        point.build()
    except CannotMeasure as error:
        return runner.store_as_unmeasurable(plan, store, point.label, str(error))
    run = runner.run_plan(plan, store, point.label)
    if run.interrupted:
        raise KeyboardInterrupt
    return run
