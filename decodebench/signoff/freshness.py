"""Whether what was measured is still what is being released: the files at hand, or the commit that was named."""

from collections.abc import Iterator
from functools import cache as remember
from pathlib import Path

from ..compare.sides import Sighting
from ..environments.sources import source_digest
from ..errors import UsageError
from ..families.checkpoints import Checkpoint
from ..measure.at_hand import AtHand, Change
from ..schema import Cell
from ..suite.items import read_items
from ..suite.shards import item_digests
from ..support import git
from ..support.folders import Tree, digest_of, project_tree
from ..support.text import listed
from .evidence import Evidence
from .objections import Objection
from .selection import Head
from .terms import Terms

AGAIN = "Restore what was measured, or measure again."


class Freshness:
    def __init__(self, head: Head, evidence: Evidence, terms: Terms, store: Path) -> None:
        self._head, self._evidence, self._terms, self._store = head, evidence, terms, store
        self._tree = project_tree(terms.suite.file.parent, terms.suite.file, store)
        self._at_hand, self._items = AtHand(self._tree), remember(self._items_of)

    def objections(self, chosen: list[Sighting]) -> Iterator[Objection]:
        if self._terms.digest != self._evidence.revision.suite_digest:
            text = f"{self._terms.suite.name} is not the suite that was measured: more than its policy has changed"
            yield Objection("stale", text, fix=AGAIN)
            return
        for measured in chosen:
            yield from _about(self._changes(measured), measured)
        tree = Tree(self._terms.suite.project, self._tree.left_out)
        for source in (each for each in self._evidence.latest.sources if not (self._head.commit and each.committed)):
            if (now := source_digest(tree.path(source.path), tree)) != source.digest:
                yield from _about({f"{source.path}, which was given to --with": "changed" if now else "gone"})
        yield from self._other_code(chosen)
        yield from self._uncommitted(chosen)

    def _changes(self, measured: Sighting) -> dict[str, Change]:
        cell, footprint = measured.cell, measured.cell.footprint
        changes = self._at_hand.changes(footprint) if footprint else self._changed_digests(cell)
        if (items := self._items(cell.workload)) != measured.item_digests:
            changes[f"the inputs of {cell.workload}"] = "gone" if items is None else "changed"
        held = footprint.committed if footprint and self._head.commit else ()  # the checkout may have moved on
        return {name: change for name, change in changes.items() if name not in held and not self._terms.ignores(name)}

    def _changed_digests(self, cell: Cell) -> dict[str, Change]:
        """What changed for a cell with no footprint, where only the weights and the plugin or artifact are known."""
        suite, changes = self._terms.suite, dict[str, Change]()
        source = suite.models[suite.workloads[cell.workload].model].source
        checkpoint = Checkpoint(source, suite.path(source))
        if cell.model and checkpoint.weights and checkpoint.digest != cell.model.digest:
            changes[source] = "changed"
        if written := suite.target(cell.target).own_file:
            files = [suite.path(written), *(suite.path(written) / name for name in cell.artifacts)]
            if set(filter(None, map(digest_of, files))) - set(cell.artifacts.values()):
                changes[written] = "changed"
        return changes

    def _items_of(self, workload: str) -> dict[str, str] | None:
        """The current digests of a workload's items, or None if this machine lacks their files."""
        suite = self._terms.suite
        source = suite.workloads[workload].inputs or suite.workloads[workload].prompts
        if isinstance(source, str) and not suite.path(source).exists():
            return None
        try:
            return item_digests(read_items(suite, workload))
        except UsageError:
            return {}

    def _other_code(self, chosen: list[Sighting]) -> Iterator[Objection]:
        """Objects if the named commit is not the measured code. Checks the checkout too, if the team's own code ran."""
        head, revision = self._head, self._evidence.revision
        if not (head.commit or (head.name is None and revision.commit and any(each.cell.own_code for each in chosen))):
            return
        try:
            names = self._moved()
        except git.Refused as refusal:
            fix = "Make `git status` work in the suite's folder, with the commit that was measured."
            yield Objection("stale", f"git cannot say whether this is the code that was measured: {refusal}", fix=fix)
            return
        if names:
            text = f"{head.name or 'this checkout'} is not the code that was measured: {listed(names)} changed since"
            yield Objection("stale", text, fix="Measure it.")

    def _moved(self) -> list[str]:
        revision, top = self._evidence.revision, git.top_of(self._terms.suite.project)
        if top is None:
            return []
        if revision.commit is None:
            raise git.Refused("the run was made at no commit")
        names = set(git.differing(top, revision.commit, self._head.commit or "HEAD"))
        exempt = [self._store.resolve(), *self._terms.reviewed_files]
        if self._head.commit:  # that commit's suite was not read, so it must match the checkout's
            unread = [top / name for name in git.differing(top, self._head.commit)] if names else []
            exempt = [path for path in exempt if path not in unread]
        else:
            before, now = revision.changes or {}, git.changes_from(top, revision.commit)
            names = (names - before.keys()) | {name for name in before | now if before.get(name) != now.get(name)}
        return sorted(name for name in names if not any(map((top / name).is_relative_to, exempt)))

    def _uncommitted(self, chosen: list[Sighting]) -> Iterator[Objection]:
        revision, fix = self._evidence.revision, "Commit, and measure again."
        claims_the_commit = self._head.commit or (revision.commit and self._head.name == self._evidence.latest.id)
        if revision.is_dirty:
            yield Objection("uncommitted", "tracked files had uncommitted changes when they were measured", fix=fix)
        elif claims_the_commit and (names := self._terms.stray_modules([each.cell for each in chosen])):
            yield Objection("uncommitted", f"code that ran is not in the commit: {listed(names)}", fix=fix)


def _about(changes: dict[str, Change], measured: Sighting | None = None) -> Iterator[Objection]:
    """Objections for changed files, and for missing ones, which may be on another machine and can be allowed."""
    place = measured.place if measured else None
    if names := [name for name, change in changes.items() if change != "gone"]:
        yield Objection("stale", f"changed or added after the run: {listed(names)}", place, fix=AGAIN)
    if names := [name for name, change in changes.items() if change == "gone"]:
        yield Objection("absent-files", f"measured, but not to be found here: {listed(names)}", place, fix=AGAIN)
