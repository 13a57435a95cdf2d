"""The packages installed in a folder, read from their metadata without starting their interpreter."""

import base64
import csv
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from ..support import cache
from ..support.folders import digest_of

SITES = ("site-packages", "dist-packages")


def site_of(path: str) -> tuple[str, str] | None:
    """The folder of installed packages that contains the file, and the file's path within it."""
    for name in SITES:
        before, found, inside = path.partition(f"/{name}/")
        if found:
            return f"{before}/{name}", inside
    return None


@dataclass(frozen=True)
class Package:
    distribution: metadata.Distribution

    @cached_property
    def name(self) -> str:
        return canonicalize_name(self.distribution.name or "")

    @cached_property
    def files(self) -> dict[str, str]:
        """Path → hash, as the installer recorded them. Omits scripts and metadata, which differ between machines."""
        rows = csv.reader((self.distribution.read_text("RECORD") or "").splitlines())
        hashes = {row[0]: row[1] for row in rows if len(row) > 1}
        return {
            path: hashed
            for path, hashed in hashes.items()
            if not path.startswith("..") and not path.endswith(".pyc") and ".dist-info/" not in path
        }

    def holds_any(self, paths: set[str]) -> bool:
        if self.files:
            return not paths.isdisjoint(self.files)
        modules = (self.distribution.read_text("top_level.txt") or self.name.replace("-", "_")).split()
        return any(path.partition("/")[0].removesuffix(".py") in modules for path in paths)

    @cached_property
    def digest(self) -> str:
        """A digest of the version and files, which also changes with another build, or with a file edited in place."""
        site = Path(str(self.distribution.locate_file("")))
        records = (path for path in site.glob("*.dist-info/RECORD") if self._is_own(path.parent))
        installed = min((path.stat().st_mtime_ns for path in records), default=0)
        hashes = {path: _hash_now(site / path, hashed, installed) for path, hashed in self.files.items()}
        return cache.digest(self.distribution.version, sorted(hashes.items()))

    def _is_own(self, info: Path) -> bool:
        return canonicalize_name(info.name.partition("-")[0]) == self.name


def packages_in(site: Path) -> list[Package]:
    metadata.MetadataPathFinder().invalidate_caches()
    return [Package(each) for each in metadata.distributions(path=[str(site)])]


def _hash_now(path: Path, recorded: str, installed: int) -> str:
    with suppress(OSError):
        if recorded and path.stat().st_mtime_ns <= installed:
            return recorded
    return "sha256=" + base64.urlsafe_b64encode(bytes.fromhex(digest_of(path) or "")).decode().rstrip("=")
