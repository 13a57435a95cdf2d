"""A library's own source as a pin. It is built into a cached wheel, and named by its commit and content."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from ..errors import CannotMeasure, UsageError
from ..schema import Source
from ..support import cache, processes, progress
from ..support.folders import Tree, digest_of, is_litter
from ..support.git import git
from ..support.scratch import scratch_folder
from ..support.validation import suggest
from . import installs, interpreters
from .requirements import SOURCE, WHEELS, Pins, parse

KEY_LENGTH = 20
_LEFT_OUT = {".git", ".venv", "venv", "build", "dist", "__pycache__"}  # skipped in a folder outside git


def overrides(given: Iterable[str], libraries: Sequence[str], named_by_targets: Iterable[str] = ()) -> Pins:
    """The pins that `--with` was given. `libraries` are those that the backends test."""
    pins = parse(map(as_pin, given))
    for package in pins.keys() - installs.held_packages().union(libraries, named_by_targets):
        hint = suggest(package, libraries)
        raise UsageError(f"--with: no environment contains {package}, so the pin would test nothing; {hint}")
    return pins


def overrides_met_by(python: Path, given: Iterable[str]) -> Pins:
    """The pins that `--with` was given together with `--python`. The interpreter must already meet them."""
    pins: Pins = {}
    for text in given:
        if _is_source(Path(text).expanduser()):
            raise UsageError(f"--with: --python installs nothing; install {text} into that interpreter")
        pins |= parse([text])
    try:
        interpreters.require_pins(interpreters.existing(python), pins)
    except CannotMeasure as error:
        raise UsageError(f"--python: {error}") from None
    return pins


def _is_source(path: Path) -> bool:
    return (path.suffix == ".whl" and path.is_file()) or _is_project(path)


def as_pin(text: str) -> str:
    """One `--with` value as a requirement. A folder or a wheel becomes a `source:` pin."""
    path = Path(text).expanduser()
    if re.search(r"[=<>@;]", text) and not path.exists():
        return text
    if path.suffix == ".whl" and path.is_file():
        return _of_wheel(path)
    if _is_project(path):
        return _of_folder(path.resolve())
    if "/" in text or text.startswith("."):
        raise UsageError(f"--with: {text} is neither a wheel nor a folder with a pyproject.toml or setup.py")
    return text


def local_sources(given: Iterable[str], tree: Tree) -> list[Source]:
    """The folders and wheels among what `--with` was given, as they are now."""
    paths = (Path(os.path.normpath(Path(text).expanduser().absolute())) for text in given)
    return [
        Source(path=tree.name(path), digest=digest, committed=path.is_dir() and _is_committed(path))
        for path in paths
        if (digest := source_digest(path, tree))
    ]


def source_digest(path: Path, tree: Tree) -> str | None:
    """The digest of a wheel or of a folder that can be built, or None for anything else."""
    if not _is_project(path):
        return digest_of(path) if path.suffix == ".whl" else None
    files = (file for file in _files(path) if not is_litter(str(file)))
    return cache.digest([(str(file), digest_of(path / file)) for file in files if not tree.leaves_out(path / file)])


def _is_project(path: Path) -> bool:
    return any((path / name).is_file() for name in ("pyproject.toml", "setup.py"))


def _is_committed(folder: Path) -> bool:
    return bool(git(folder, "ls-files")) and git(folder, "status", "--porcelain", "--untracked-files=normal", ".") == ""


def pin_of_commit(package: str, commit: str) -> str:
    return f"{package} @ {SOURCE}{commit[:KEY_LENGTH]}"


def build_commit(repository: Path, commit: str) -> str:
    def fill(tree: Path) -> None:
        _git(tree.parent, "clone", "--quiet", "--shared", "--no-checkout", str(repository), str(tree))
        _git(tree, "checkout", "--quiet", "--detach", commit)
        _git(tree, "submodule", "update", "--quiet", "--init", "--recursive")

    return _build(commit[:KEY_LENGTH], fill)


def _of_wheel(path: Path) -> str:
    try:
        package = parse_wheel_filename(path.name)[0]
    except InvalidWheelFilename as error:
        raise UsageError(f"--with: {error}") from None

    def copy(out: Path) -> None:
        shutil.copy(path, out)

    key = cache.files_digest([path])
    cache.folder(WHEELS, key, copy)
    return f"{package} @ {SOURCE}{key}"


def _of_folder(folder: Path) -> str:
    """Builds a folder and returns its pin. A copy is built, so the user's tree is untouched and build/ is fresh."""
    commit = git(folder, "rev-parse", "--verify", "HEAD") if (folder / ".git").exists() else None
    if commit and git(folder, "status", "--porcelain", "--untracked-files=normal") == "":
        return build_commit(folder, commit)
    files = _files(folder)

    def fill(tree: Path) -> None:
        if commit:  # some projects take their version from git
            _git(tree.parent, "clone", "--quiet", "--shared", "--no-checkout", str(folder), str(tree))
            _git(tree, "reset", "--quiet", commit)
        for file in files:
            (tree / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / file, tree / file)

    content = cache.digest([(str(file), cache.file_digest(folder / file)) for file in files])
    return _build(f"{commit[:KEY_LENGTH]}+{content}" if commit else content, fill)


def _files(folder: Path) -> list[Path]:
    """The folder's source files, including untracked ones but not those that git ignores."""
    listed = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if not listed:
        found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return sorted(path for path in found if path.parts[0] not in _LEFT_OUT and path.suffix != ".pyc")
    files = []
    for name in map(Path, sorted(set(filter(None, listed.split("\0"))))):
        if (folder / name).is_file():
            files.append(name)
        elif (folder / name / ".git").exists():
            files += [name / inner for inner in _files(folder / name)]
    return files


def _build(key: str, fill: Callable[[Path], None]) -> str:
    def build(out: Path) -> None:
        with scratch_folder() as scratch, progress.bar(f"Building {key[:8]}"):
            tree = scratch / "source"
            fill(tree)
            try:
                installs.uv("build", "--wheel", "--python", installs.PYTHON, "--out-dir", str(out), str(tree))
            except CannotMeasure as error:
                raise CannotMeasure(str(error).replace(f"{scratch}/", "")) from None  # a store holds no local path

    folder, _ = cache.folder(WHEELS, key, build)
    return f"{parse_wheel_filename(next(folder.glob('*.whl')).name)[0]} @ {SOURCE}{key}"


def _git(folder: Path, *arguments: str) -> None:
    done = processes.run(["git", *arguments], cwd=folder)
    if done.returncode:
        raise CannotMeasure(f"the source could not be checked out: {processes.last_words(done.stderr)}")
