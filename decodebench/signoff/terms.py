"""What a suite asks of a release."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ..compare.sides import Place
from ..defaults import DEFAULT_FILE
from ..schema import Cell
from ..schema.accepted import Accepted
from ..suite import accepted
from ..suite.file import Suite
from ..suite.target_keys import built_in_targets
from ..support import git
from ..support.folders import Tree, matches
from .policy import Policy, validated_policy


def read_policy(suite: Suite) -> Policy:
    return validated_policy(suite.signoff, suite.name, list(suite.workloads), list(suite.targets | built_in_targets()))


class Terms:
    def __init__(self, suite: Suite) -> None:
        self.suite, self.policy, self.digest = suite, read_policy(suite), suite.digest
        self.path, self.top = suite.known_as, suite.top
        self.targets = self.policy.require or list(suite.default_targets)  # the required ones
        every = (
            (workload, target)
            for workload, keys in suite.workloads.items()
            for target in self.targets
            if keys.is_for(target)
        )
        self.required: list[Place] = [place for place in every if not self.policy.excludes(*place)]

    @property
    def is_default(self) -> bool:
        """Whether a command takes this suite without being told."""
        return self.suite.name == (DEFAULT_FILE if Path(DEFAULT_FILE).exists() else "quick")

    @cached_property
    def accepted(self) -> Accepted | None:
        return accepted.read(self.suite)

    @property
    def reviewed_files(self) -> list[Path]:
        """The suite file and the accepted file. Waivers and accepted outputs are added to them after a run."""
        return [self.suite.file.resolve(), accepted.path_of(self.suite).resolve()]

    def has(self, place: Place) -> bool:
        return place[0] in self.suite.workloads and place[1] in (*self.targets, *self.suite.default_targets)

    def ignores(self, file: str) -> bool:
        return matches(file, self.policy.ignore)

    def stray_modules(self, cells: Iterable[Cell]) -> list[str]:
        """Python files of the repository that ran, and that the run's commit lacks though git does not ignore them."""
        tree, footprints = Tree(self.suite.file.parent), filter(None, (cell.footprint for cell in cells))
        names = {name for each in footprints for name in each.target.files.keys() - set(each.committed)}
        inside = {name for name in names if name.endswith(".py") and tree.path(name).is_relative_to(self.top)}
        return sorted(name for name in inside - git.ignored(tree.root, inside) if not self.ignores(name))
