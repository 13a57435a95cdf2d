"""Records the files and packages that each cell ran on: what the suite names, and what its worker opened."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache as remember
from functools import cached_property
from pathlib import Path
from typing import Any

from ..environments.packages import packages_in, site_of
from ..families.checkpoints import Checkpoint
from ..plan import Case, Plan, Target
from ..schema import FileSet, Footprint, Revision
from ..support import bundled, cache, git
from ..support.folders import (
    Tree,
    digest_of,
    holds,
    is_a_place_to_work,
    is_of_the_system,
    matches,
    project_tree,
    repository_of,
)
from ..targets.named_files import named_by
from .at_hand import AtHand, modules_in
from .touched import Stamp, Touched, stamp_of

Stamps = dict[Path, Stamp | None]


@dataclass
class _Listing:
    stamps: Stamps = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)


class Footprints:
    """Records a run's footprints. Create it before the first cell, so that it notices files changed mid-run."""

    def __init__(self, plan: Plan, revision: Revision, store: Path) -> None:
        self._revision, self._top = revision, repository_of(plan.project)
        self.tree = project_tree(plan.suite_file.parent, plan.suite_file, store)
        self._checkpoints = {case.folder: self._list_checkpoint(case) for case in plan.cases.values()}
        accepted = [plan.suite_file.with_name(plan.reference.accepted_name)] if plan.reference.accepted else []
        self._named = {name: named_by(target) for name, target in plan.targets.items()}
        self._targets = {name: self._list(paths + accepted) for name, paths in self._named.items()}
        self._written: set[Path] = set()
        clips = {item.audio for case in plan.cases.values() for item in case.items if item.audio}
        self._clips = set(map(_real, clips))
        # A footprint may list these, but they are inputs, and not part of what ran.
        self.inputs = {self.tree.name(path) for path in [*accepted, *clips, *self._clips]}
        self._digest = remember(lambda path, stamp: digest_of(path))
        self._packages_in, self._against_git = remember(packages_in), remember(self._compare_with_git)
        self._at_hand = AtHand(self.tree)

    def of(self, case: Case, target: Target, touched: Touched, loaded: Collection[str] = ()) -> Footprint:
        """One cell's footprint. `loaded` has the digests of files that our adapter loads, which count as opened."""
        self._written |= set(map(Path, touched.written))
        named, fetched = self._named[target.name], self._is_fetched(case)
        listed = self._list([path for path in map(Path, touched.listed) if self._in_the_project(path)])
        listings = [self._checkpoints[case.folder], self._targets[target.name], listed]
        outputs = self._outputs_in(listings)
        checkpoint, own, listed = (self._without_outputs(each, outputs) for each in listings)
        packages, loose = self._packages(touched.read, named)
        read: Stamps = {Path(path): touched.read[path] for path in loose if self._is_theirs(Path(path))}
        in_checkpoint = {case.folder.resolve() / path.relative_to(case.folder) for path in checkpoint.stamps}
        others = {path: stamp for path, stamp in (listed.stamps | read).items() if path not in checkpoint.stamps}
        own.stamps = {path: stamp for path, stamp in others.items() if path not in in_checkpoint} | own.stamps
        own.folders += [folder for folder in listed.folders if not holds(case.folder, folder)]
        stamps = own.stamps if fetched else own.stamps | checkpoint.stamps
        committed, moved = self._in_git(stamps)
        unsteady = {path for path, stamp in stamps.items() if stamp_of(path) != stamp} | moved
        its_tree = Tree(case.folder) if fetched else self.tree
        seen = {_real(path) for path in loose}
        opened = self._opened(checkpoint, its_tree, seen, loaded) | self._opened(own, self.tree, seen, loaded)
        return Footprint(
            checkpoint=self._file_set(checkpoint, its_tree),
            fetched=fetched,
            target=self._file_set(own, self.tree),
            opened=sorted(opened),
            absent=self._absent(named, touched.missed),
            absent_modules=self._absent_modules(touched.imports),
            outputs=outputs,
            committed=sorted(map(self.tree.name, committed)),
            unsteady=sorted(map(self.tree.name, unsteady)),
            **packages,
        )

    def again(self, case: Case, target: Target, earlier: Footprint) -> Footprint | None:
        """What an earlier cell's footprint would be in this run. None if a file or package of it has changed."""
        if self._at_hand.changes(earlier):
            return None
        paths = (
            self.tree.path(name) if name.startswith("~/") else self.tree.root / name for name in earlier.target.files
        )
        read = {os.path.normpath(path): stamp for path in paths if (stamp := stamp_of(path))}
        now = self.of(case, target, Touched(read))
        return earlier.model_copy(update={"checkpoint": now.checkpoint, "committed": now.committed})

    def _is_fetched(self, case: Case) -> bool:
        written = self.tree.root / Path(case.model.name).expanduser()
        return written.resolve() != case.folder.resolve()

    def _list_checkpoint(self, case: Case) -> _Listing:
        if not self._is_fetched(case) and not holds(case.folder, self.tree.root):
            return self._list([case.folder])
        # The folder contains more than the checkpoint: the project, or whatever else was once fetched.
        checkpoint = Checkpoint(case.model.name, case.folder)
        return _Listing({path: stamp_of(path) for path in checkpoint.settings + checkpoint.weights})

    def _list(self, paths: list[Path]) -> _Listing:
        paths = [path for path in paths if stamp_of(path) and not self.tree.leaves_out(path)]
        folders = [path for path in paths if path.is_dir() and not is_a_place_to_work(path, self.tree.root)]
        files = [*filter(Path.is_file, paths), *(file for folder in folders for file in self.tree.files_in(folder))]
        return _Listing({path: stamp_of(path) for path in files}, folders)

    def _outputs_in(self, listings: list[_Listing]) -> list[str]:
        """Glob patterns for the files that were written, since the next run's may have another date or number."""
        patterns = set()
        for path in self._written:
            if any(path in each.stamps or any(map(path.is_relative_to, each.folders)) for each in listings):
                folder, slash, name = glob.escape(self.tree.name(path)).rpartition("/")
                patterns.add(folder + slash + re.sub(r"[0-9a-f]*\d[0-9a-f]*", "*", name) + "/*" * path.is_dir())
        return sorted(patterns)

    def _without_outputs(self, listing: _Listing, outputs: list[str]) -> _Listing:
        kept = {path: stamp for path, stamp in listing.stamps.items() if not matches(self.tree.name(path), outputs)}
        filled = {folder for folder in listing.folders if any(path.is_relative_to(folder) for path in self._written)}
        only_outputs = {folder for folder in filled if not any(path.is_relative_to(folder) for path in kept)}
        return _Listing(kept, [folder for folder in listing.folders if folder not in only_outputs])

    def _in_the_project(self, path: Path) -> bool:
        inside = path.is_relative_to(self._top) or path.is_relative_to(self.tree.root)
        return inside and ".git" not in path.parts and not self.tree.leaves_out(path)

    def _is_theirs(self, path: Path) -> bool:
        if _real(path) in self._clips or not self._written.isdisjoint([path, *path.parents]):
            return False
        if self._in_the_project(path):
            return not path.is_dir()
        if path.is_relative_to(bundled.WORKER_CODE):  # seen if an environment variable names a folder above it
            return False
        # Outside the project, one that is gone was some library's temporary file.
        return path.is_file() and not (is_of_the_system(path) or ".git" in path.parts or self.tree.leaves_out(path))

    def _opened(self, listing: _Listing, tree: Tree, seen: set[Path], loaded: Collection[str]) -> set[str]:
        digests = {path: digest for path in listing.stamps if (digest := self._digest(path, stamp_of(path)))}
        return {tree.name(path) for path, digest in digests.items() if digest in loaded or _real(path) in seen}

    def _absent(self, named: list[Path], missed: Iterable[str]) -> list[str]:
        paths = {*named, *filter(self._in_the_project, map(Path, missed))} - self._written
        return sorted({self.tree.name(path) for path in paths if not stamp_of(path)})

    def _absent_modules(self, imports: Iterable[str]) -> dict[str, str]:
        names = defaultdict(set)
        for folder, name in map(os.path.split, imports):
            names[Path(folder)].add(name)
        absent = {
            self.tree.name(folder): " ".join(sorted(names[folder] - modules_in(folder, names[folder]).keys()))
            for folder in sorted(filter(self._in_the_project, names))
        }
        return {folder: modules for folder, modules in absent.items() if modules}

    def _packages(self, read: Iterable[str], named: list[Path]) -> tuple[dict[str, Any], list[str]]:
        """The footprint's fields on packages, and the files that belong to none."""
        loose, sites = [], defaultdict(set)
        for path in read:
            if place := site_of(path):
                sites[Path(place[0])].add(place[1])
            else:
                loose.append(path)
        used = {}
        for site, inside in sites.items():
            used[site] = [package for package in self._packages_in(site) if package.holds_any(inside)]
            stray = inside.difference(*(package.files for package in used[site]))
            loose += [f"{site}/{path}" for path in stray if "-info/" not in path]
        versions = {package.name: package.distribution.version for site in used for package in used[site]}
        used |= {site: self._packages_in(site) for site in _sites_of_children(loose, named)}
        installed = {
            self.tree.name(site): {package.name: package.digest for package in packages}
            for site, packages in used.items()
            if not site.is_relative_to(cache.root())  # our environments are known by their keys
        }
        return {"packages": dict(sorted(versions.items())), "installed": installed}, loose

    def _in_git(self, stamps: Stamps) -> tuple[set[Path], set[Path]]:
        """The files that match the commit, and the files that were edited after the run started."""
        tracked = [path for path in stamps if self.tree.path(self.tree.name(path)) in self._tracked]
        return self._against_git(frozenset((path, stamp_of(path)) for path in tracked)) if tracked else (set(), set())

    def _compare_with_git(self, stamped: frozenset[tuple[Path, Stamp | None]]) -> tuple[set[Path], set[Path]]:
        real = {path: self.tree.path(self.tree.name(path)) for path, _ in stamped}

        def among(names: Iterable[str]) -> set[Path]:  # a name may be a submodule's
            return {path for name in names for path in real if real[path].is_relative_to(self._top / name)}

        with suppress(git.Refused):
            now, before = git.changes_from(self._top, self._revision.commit or ""), self._revision.changes or {}
            moved = among(name for name in now | before if now.get(name) != before.get(name))
            # A commit records where a link points, and not what is there.
            return {path for path in real if not path.is_symlink()} - among(now | before), moved
        return set(), set(real)

    @cached_property
    def _tracked(self) -> set[Path]:
        return git.tracked_in(self._top) if self._revision.commit else set()

    def _file_set(self, listing: _Listing, tree: Tree) -> FileSet:
        digests = {tree.name(path): self._digest(path, stamp_of(path)) for path in listing.stamps}
        files = {name: digest for name, digest in sorted(digests.items()) if digest}
        return FileSet(files=files, folders=sorted(set(map(tree.name, listing.folders))))


def _sites_of_children(read: list[str], named: list[Path]) -> list[Path]:
    """The site-packages of each Python that a child process may have used. All count, as its imports are unseen."""
    environments = [path.parent for path in map(Path, read) if path.name == "pyvenv.cfg"]
    environments += [path.parent.parent for path in named if path.parent.name == "bin"]
    return [site for each in environments for site in each.glob("lib/python*/site-packages")]


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))
