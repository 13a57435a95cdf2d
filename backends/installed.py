"""What this interpreter has installed. Nothing of it is imported."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from importlib import metadata, util
from pathlib import Path
from typing import Any

CODE = (".py", ".so")


def describe(libraries: dict[str, str]) -> dict[str, Any]:
    """Every distribution, in the order of imports, and a digest of each of `libraries` (module → package) found."""
    specs = {module: util.find_spec(module) for module in libraries}
    # A folder without an __init__.py has no origin. It is what an uninstall leaves, or a namesake.
    files = {module: Path(spec.origin) for module, spec in specs.items() if spec and spec.origin}
    imported = {libraries[module]: file for module, file in files.items()}
    named = ((each.name, each) for each in metadata.distributions())
    return {
        "python": sys.version,
        "packages": [
            [name, each.version, _origins(each)]
            for name, each in named
            if name and not _is_shadowed(each, imported.get(name.lower().replace("_", "-")))
        ],
        "libraries": {module: _digest(file, libraries[module]) for module, file in files.items()},
    }


def _is_shadowed(distribution: metadata.Distribution, imported: Path | None) -> bool:
    """Whether another copy is imported, as from PYTHONPATH, so that its version says nothing."""
    editable = _source(distribution).get("dir_info", {}).get("editable")
    return bool(imported and not editable and not imported.is_relative_to(str(distribution.locate_file(""))))


def _source(distribution: metadata.Distribution) -> dict[str, Any]:
    return dict(json.loads(distribution.read_text("direct_url.json") or "{}"))


def _origins(distribution: metadata.Distribution) -> list[str]:
    """The ways of writing the URL that it was installed from. A package from an index has none."""
    found = _source(distribution)
    if vcs := found.get("vcs_info"):
        url = f"{vcs['vcs']}+{found['url']}"
        requested = f"{url}@{vcs['requested_revision']}" if "requested_revision" in vcs else url
        return [requested, f"{url}@{vcs['commit_id']}"]
    return [found["url"]] if found else []


def _digest(origin: Path, package: str) -> str:
    """Of the build that was installed, and of the code written since. In a checkout that is all of its code."""
    if origin.stem != "__init__":
        return hashlib.sha256(origin.read_bytes()).hexdigest()
    folder = origin.parent
    records = sorted(folder.parent.glob(f"{package.replace('-', '_')}*.dist-info/RECORD"))
    rows = (row for record in records for row in record.read_text(encoding="utf-8").splitlines())
    build = sorted(row for row in rows if row.startswith(f"{folder.name}/") and ".pyc," not in row)
    installed = max((record.stat().st_mtime_ns for record in records), default=0)
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name.endswith(CODE))
    stats = ((path, path.lstat()) for path in files)
    edited = sorted((str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats if stat.st_mtime_ns > installed)
    return hashlib.sha256(repr((build, edited)).encode()).hexdigest()
