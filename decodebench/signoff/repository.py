"""Whether git still means the commit and the changes that were measured."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..schema import Revision
from ..support import git
from ..support.text import listed
from .report import Reason

ANOTHER_COMMIT = "Measure this checkout, or name the run or commit to sign off."
MEND_GIT = "Make `git status` work in the suite's folder, with the release's commit and tags."
UNKNOWN_COMMIT = Reason(
    effect="incomplete",
    text="git was missing or refused the folder during the run, so its commit is not known",
    fix=f"{MEND_GIT} Then measure again.",
    allowance="no-git",
)


@dataclass(frozen=True)
class Repository:
    folder: Path
    left_out: Collection[Path]  # the store and the suite files, whose digests say whether more than a policy changed

    def commit_named(self, name: str) -> str | None:
        """Where the tag or branch of this name points now."""
        return git.commit_of(self.folder, f"refs/tags/{name}") or git.commit_of(self.folder, f"refs/heads/{name}")

    def is_at(self, revision: Revision) -> bool:
        return bool(revision.commit) and not self.reasons(revision, None, "")

    def tracked(self) -> set[Path]:
        with suppress(git.Refused):
            if top := git.top_of(self.folder):
                return git.tracked_in(top)
        return set()

    def not_in(self, commit: str) -> set[Path]:
        """The files at hand that the commit lacks, apart from those that git ignores."""
        with suppress(git.Refused):
            if top := git.top_of(self.folder):
                untracked = git.ask(top, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
                held = set(git.ask(top, "ls-tree", "-rz", "--name-only", "--end-of-options", commit).split("\0"))
                added = git.differing(top, "--diff-filter=A", "--end-of-options", commit)
                return {top / name for name in (*untracked, *added) if name not in held}
        return set()

    def reasons(self, revision: Revision, name: str | None, command: str) -> list[Reason]:
        """A sign-off that names nothing means the checkout. A name may be that of a tag or a branch."""
        try:
            text = self._checkout_moved(revision) if name is None else self._name_moved(revision, name)
        except git.Refused as refusal:
            text = f"git cannot say whether the code is still what was measured: {refusal}"
            return [Reason(effect="incomplete", text=text, fix=MEND_GIT, allowance="no-git")]
        return [Reason(effect="incomplete", text=text, fix=ANOTHER_COMMIT, command=command)] if text else []

    def _checkout_moved(self, revision: Revision) -> str | None:
        top = git.top_of(self.folder)
        if not revision.commit and not (top and git.commit_of(top, "HEAD")):
            return None
        if top is None:
            raise git.Refused("the run was made at a commit, and there is no repository here")
        if not revision.commit or not git.commit_of(top, revision.commit):
            return "the latest run was not made at a commit of this checkout"
        changed = set(git.differing(top, revision.commit, "HEAD"))
        if revision.changes is not None or not revision.uncommitted:  # older runs did not list their changes
            before, now = revision.changes or {}, git.changes_from(top, revision.commit)
            changed = changed.union(git.differing(top, "--cached", revision.commit)) - before.keys()
            changed |= {name for name in before.keys() | now.keys() if before.get(name) != now.get(name)}
        names = sorted(name for name in changed if not self._leaves_out(top / name))
        return f"the latest run is of another revision: {listed(names)} changed since" if names else None

    def _name_moved(self, revision: Revision, name: str) -> str | None:
        if not revision.commit:
            return None
        top, commit = git.top_of(self.folder), self.commit_named(name)
        if top is None or commit is None:
            if name in revision.tags:
                raise git.Refused(f"there is no tag {name} here")
            return None
        if commit == revision.commit:
            return None
        if git.commit_of(top, revision.commit):
            # A commit that only adds a waiver may carry the tag, provided that its suite is the one at hand.
            not_at_hand = git.differing(top, commit)
            changed = git.differing(top, revision.commit, commit)
            if all(self._leaves_out(top / each) and each not in not_at_hand for each in changed):
                return None
        return f"{name} now points to commit {commit[:10]}, but was measured at {revision.commit[:10]}"

    def _leaves_out(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.left_out))
