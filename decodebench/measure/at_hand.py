"""Whether the files and packages that a cell ran on are still unchanged."""

import os
from collections.abc import Collection, Iterator
from functools import cache as remember
from pathlib import Path, PurePath
from typing import Literal

from ..environments.packages import packages_in
from ..schema import FileSet, Footprint
from ..support.folders import Tree, digest_of, matches

Change = Literal["changed", "added", "gone"]
MODULES = (".py", ".so")


class AtHand:
    """Compares footprints with the files under `tree`, the suite's folder. Each file is hashed only once."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._digest = tree, remember(digest_of)
        self._packages = remember(lambda site: {package.name: package.digest for package in packages_in(site)})

    def changes(self, footprint: Footprint) -> dict[str, Change]:
        """What has changed since the cell ran, by the name of the file or package. Empty if nothing has."""
        own = [footprint.target] if footprint.fetched else [footprint.checkpoint, footprint.target]
        found = {name: change for files in own for name, change in self._of_files(files, footprint)}
        found |= dict.fromkeys(self._arrived(footprint), "added")
        for site, digests in footprint.installed.items():
            if not self._tree.path(site).is_dir():
                found[site] = "gone"
                continue
            now = self._packages(self._tree.path(site))
            found |= {name: "changed" for name, digest in digests.items() if now.get(name) != digest}
        return found

    def _arrived(self, footprint: Footprint) -> Iterator[str]:
        """The files and modules that the cell looked for in vain, and that are there now."""
        yield from (name for name in footprint.absent if os.path.exists(self._tree.path(name)))  # noqa: PTH110
        for folder, names in footprint.absent_modules.items():
            arrived = modules_in(self._tree.path(folder), set(names.split()))
            yield from (str(PurePath(folder, path.name)) for path in arrived.values())

    def _of_files(self, recorded: FileSet, footprint: Footprint) -> Iterator[tuple[str, Change]]:
        for name, digest in recorded.files.items():
            if (now := self._digest(self._tree.path(name))) != digest:
                yield name, "changed" if now else "gone"
        for folder in recorded.folders:
            for path in self._tree.files_in(self._tree.path(folder)):
                name = str(folder / path.relative_to(self._tree.path(folder)))
                if name not in recorded.files and not matches(name, footprint.outputs):
                    yield name, "added"


def modules_in(folder: Path, names: Collection[str]) -> dict[str, Path]:
    """The modules among `names` that are in `folder`, each with its file, or its folder if that contains code."""
    named = {path: name for path in folder.glob("*") if (name := path.name.partition(".")[0]) in names}
    return {
        name: path
        for path, name in named.items()
        if any(each.suffix in MODULES for each in ([path] if path.suffix else path.glob("**/*")))
    }
