"""A commit's files in a scratch folder, made without touching the work tree or the index."""

import os
from contextlib import suppress
from pathlib import Path

from ..errors import CannotMeasure
from ..support import processes
from ..support.git import git

SUBMODULE_MODE = "160000"


def snapshot(file: Path, commit: str, scratch: Path) -> Path:
    """Where `file` is among the commit's files. All that git does not track, such as weights, is linked in."""
    found = git(next(folder for folder in file.parents if folder.is_dir()), "rev-parse", "--show-toplevel")
    if not found:
        raise CannotMeasure(f"{file.name} is not in a git repository, so commit {commit[:12]} cannot be read")
    top = Path(found)
    # The copy sits at the repository's full path below `scratch`, so that a suite's ../models still leads somewhere.
    copy = scratch / "root" / top.relative_to(top.anchor)
    copy.mkdir(parents=True)
    own_index = {**os.environ, "GIT_INDEX_FILE": str(scratch / "index")}
    for arguments in (
        ["read-tree", "--no-sparse-checkout", "--end-of-options", commit],
        ["checkout-index", "--all", f"--prefix={copy}/"],
    ):
        done = processes.run(["git", *arguments], cwd=top, env=own_index)
        if done.returncode:
            raise CannotMeasure(f"cannot read commit {commit[:12]}; fetch it ({processes.last_words(done.stderr)})")
    for original, mirror in zip(top.parents, copy.parents, strict=False):
        _link_missing(original, mirror)
    untracked = git(top, "ls-files", "-z", "--others", "--directory") or ""
    staged = (git(top, "ls-files", "-z", "--stage") or "").split("\0")
    submodules = [line.partition("\t")[2] for line in staged if line.startswith(SUBMODULE_MODE)]
    for name in filter(None, [*untracked.split("\0"), *submodules]):
        _link(top / name, copy / name)
    return copy / (file.parent.resolve() / file.name).relative_to(top)


def _link_missing(original: Path, mirror: Path) -> None:
    with suppress(PermissionError):
        for entry in original.iterdir():
            if not os.path.lexists(mirror / entry.name):
                (mirror / entry.name).symlink_to(entry)


def _link(original: Path, mirror: Path) -> None:
    """What the commit has wins."""
    if not os.path.lexists(mirror):
        with suppress(FileExistsError, NotADirectoryError):
            mirror.parent.mkdir(parents=True, exist_ok=True)
            mirror.symlink_to(original)
    elif mirror.is_dir() and not mirror.is_symlink() and original.is_dir():
        _link_missing(original, mirror)
