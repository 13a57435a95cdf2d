"""Another commit's files, in a git worktree of their own. The user's work tree and index are not touched."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import CannotMeasure
from ..support import git
from ..support.scratch import scratch_folder
from ..support.text import listed

SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class Worktree:
    original: Path  # the top of the user's checkout
    top: Path
    commit: str

    @property
    def cwd(self) -> Path:
        """The worktree's counterpart of the current folder, since the team's code may open files from there."""
        if not Path.cwd().is_relative_to(self.original):
            return Path.cwd()
        folder = self.top / Path.cwd().relative_to(self.original)
        return folder if folder.is_dir() else self.top

    def require_own_files(self, used: Iterable[Path]) -> None:
        """Raises if the commit read changed files of the checkout, as through an editable install or absolute path."""
        real = (Path(os.path.realpath(path)) for path in used)
        outside = {path for path in real if path.is_relative_to(self.original)}
        changed = [self.original / name for name in git.changes_from(self.original, self.commit)] if outside else []
        if names := sorted(path.name for path in outside if any(map(path.is_relative_to, changed))):
            raise CannotMeasure(
                f"commit {self.commit[:10]} read this checkout's {listed(names)}, and not its own; "
                "reach the repository's files by relative paths, and not through an editable install"
            )


@contextmanager
def worktree(original: Path, commit: str) -> Iterator[Worktree]:
    """A temporary worktree of `commit`. Untracked files such as weights are linked in; new Python files are not."""
    with ExitStack() as stack:
        # It sits at the repository's full path below the scratch folder, so that a suite's ../models leads somewhere.
        top = stack.enter_context(scratch_folder()).resolve() / original.relative_to(original.anchor)
        try:
            _check_out(original, commit, top, stack)
        except git.Refused as refusal:
            raise CannotMeasure(f"cannot read commit {commit[:10]}; fetch it ({refusal})") from None
        for folder, mirror in zip(original.parents, top.parents, strict=False):
            with suppress(PermissionError):
                for entry in folder.iterdir():
                    _link(entry, mirror / entry.name)
        yield Worktree(original, top, commit)


def _check_out(original: Path, commit: str, top: Path, stack: ExitStack) -> None:
    git.ask(original, "-c", f"core.hooksPath={os.devnull}", "worktree", "add", "--quiet", "--detach", str(top), commit)
    stack.callback(git.git, original, "worktree", "remove", "--force", str(top))
    for line in filter(None, git.ask(top, "ls-files", "-z", "--stage").split("\0")):
        (mode, pinned, _), name = line.partition("\t")[0].split(), line.partition("\t")[2]
        if mode == SUBMODULE_MODE and (original / name / ".git").exists():
            _check_out(original / name, pinned, top / name, stack)
    others = ["ls-files", "-z", "--others", "--exclude-standard"]
    new = (name for name in git.ask(original, *others).split("\0") if not name.endswith(".py"))
    for name in filter(None, [*git.ask(original, *others, "--ignored", "--directory").split("\0"), *new]):
        if "__pycache__" not in name:
            _link_all(original / name, top / name)


def _link_all(original: Path, mirror: Path) -> None:
    """Links `original` at `mirror`. If both are folders, links only the entries that `mirror` lacks."""
    if mirror.is_dir() and not mirror.is_symlink() and original.is_dir():
        for entry in original.iterdir():
            _link_all(entry, mirror / entry.name)
    else:
        _link(original, mirror)


def _link(original: Path, mirror: Path) -> None:
    """Makes a symlink, unless the commit already has something at that path."""
    with suppress(FileExistsError, NotADirectoryError):
        mirror.parent.mkdir(parents=True, exist_ok=True)
        mirror.symlink_to(original)
