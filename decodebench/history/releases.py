"""A package's releases, and a git repository with one commit for each, which asv can walk."""

import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from packaging.version import InvalidVersion, Version

from .. import environments
from ..environments import conda_forge
from ..errors import CannotMeasure, UsageError
from ..support import processes
from ..targets.base import BACKENDS

BRANCH = "releases"
BUILD_NUMBERS = range(3000, 10**6)  # above years, and below dates


def published(package: str) -> list[Version]:
    """A package's releases, oldest first, from conda-forge or pip's index. pip omits yanked ones and pre-releases."""
    specs = (backend.from_conda_forge.get(package) for backend in BACKENDS.values())
    if spec := next(filter(None, specs), None):
        return sorted(map(version, conda_forge.releases(spec)))
    has_pip = importlib.util.find_spec("pip")
    pip = [sys.executable, "-m", "pip"] if has_pip else [environments.uv_program(), "tool", "run", "pip"]
    done = processes.run([*pip, "index", "versions", package, "--python-version", environments.PYTHON])
    listed = re.search(r"^Available versions: (.+)$", done.stdout, re.MULTILINE)
    if not listed:
        raise CannotMeasure(f"the releases of {package} could not be listed: {processes.last_words(done.stderr, 300)}")
    return sorted({version(Version(text).public) for text in listed[1].split(", ")})


def version(text: str) -> Version:
    """Parses a version. 4.45 becomes 4.45.0, so that one release has one name; a build number stays as it is."""
    try:
        parsed = Version(text)
    except InvalidVersion:
        raise UsageError(f"{text!r} is not a version such as 4.44.2; for commits, give --repo") from None
    if parsed.major in BUILD_NUMBERS and not any(parsed.release[1:]):
        return Version(str(parsed.major))
    base = parsed.base_version
    return Version(base + ".0" * (3 - len(parsed.release)) + str(parsed).removeprefix(base))


def chosen(package: str, arguments: Sequence[str]) -> list[Version]:
    """The releases that the arguments name. A range includes both ends, and 4.46 as its end means every 4.46.x."""
    known = published(package) if any(".." in text for text in arguments) else []
    found = set()
    for text in arguments:
        low, dots, high = text.partition("..")
        if not dots:
            found.add(version(text))
            continue
        within = [each for each in known if (not low or each >= version(low)) and _up_to(each, high)]
        if not within:
            raise UsageError(f"{package} has no release in {text}; they run from {known[0]} to {known[-1]}")
        found.update(within)
    return sorted(found)


def _up_to(release: Version, end: str) -> bool:
    if not end or release <= version(end):
        return True
    return release.release[: len(Version(end).release)] == Version(end).release and not Version(end).is_prerelease


def commits(repository: Path, package: str, releases: Iterable[Version]) -> dict[Version, str]:
    """Adds the releases to the repository, and returns the commit of every release in it.

    The commits have no parents, so that a release's hash depends on nothing else. Grafts put them in order.
    """
    repository.mkdir(parents=True, exist_ok=True)
    _git(repository, "init", "--quiet", "--object-format=sha1")
    _git(repository, "symbolic-ref", "HEAD", f"refs/heads/{BRANCH}")
    tags = _git(repository, "for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/tags").splitlines()
    held = {Version(name): commit for name, commit in map(str.split, tags)}
    new = set(releases) - set(held)
    for release in new:
        blob = _git(repository, "hash-object", "-w", "--stdin", stdin=f"{package}=={release}\n")
        tree = _git(repository, "mktree", stdin=f"100644 blob {blob}\trequirements.txt\n")
        held[release] = _git(repository, "commit-tree", "-m", f"{package} {release}", tree)
        _git(repository, "update-ref", f"refs/tags/{release}", held[release])
    for earlier, later in pairwise(sorted(held)):
        _git(repository, "replace", "--force", "--graft", held[later], held[earlier])
    _git(repository, "update-ref", f"refs/heads/{BRANCH}", held[max(held)])
    return held


def pin_at(repository: Path, commit: str) -> str:
    return _git(repository, "show", f"{commit}:requirements.txt")


def _git(repository: Path, *arguments: str, stdin: str = "") -> str:
    """Runs git without the user's settings, name or clock, so that commit hashes are reproducible."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        fixed = {"NAME": "decodebench", "EMAIL": "decodebench@localhost", "DATE": "2020-01-01T00:00:00+0000"}
        variables |= {f"GIT_{role}_{key}": value for key, value in fixed.items()}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=repository, env=variables, input=stdin, capture_output=True, text=True
        )
    except OSError as error:
        raise CannotMeasure(f"asv needs git, which could not be started: {error.strerror}") from error
    if done.returncode:
        raise CannotMeasure(f"git {arguments[0]} failed in {repository}: {processes.last_words(done.stderr)}")
    return done.stdout.strip()
