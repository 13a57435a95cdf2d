"""What was under test, and on which machine."""

import os
import platform
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache as once
from pathlib import Path
from typing import Any

from .. import environments
from ..plan import Pins
from ..schema import Machine, Revision, Run, SuiteInfo
from ..support import cache
from ..support.git import Refused, changes_from, git, top_of


def new_id(now: datetime) -> str:
    """A fresh id for a run or a hunt."""
    return f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


def new_run(suite: SuiteInfo, revision: Revision, label: str | None, **contents: Any) -> Run:
    now = datetime.now(UTC)
    name = new_id(now)
    return Run(id=name, label=label, created=now, revision=revision, machine=this_machine(), suite=suite, **contents)


def revision_at(folder: Path, suite_digest: str, pins: Pins) -> Revision:
    commit = git(folder, "rev-parse", "--verify", "HEAD")
    changes = commit and git(folder, "diff", "--binary", "--no-ext-diff", "HEAD")
    uncommitted = cache.digest(changes) if changes else None
    changed, refused = None, False
    try:
        if (top := top_of(folder)) and commit:
            changed = changes_from(top, commit)
    except Refused:
        refused = True
    if changed and not uncommitted:  # they are hidden from `git diff`
        uncommitted = cache.digest(changed)
    return Revision(
        id=cache.digest(commit, uncommitted, suite_digest, sorted(pins.values())),
        commit=commit,
        commit_order=_order_of(folder, commit) if commit else None,
        tags=(git(folder, "tag", "--points-at", "HEAD") or "").split(),
        uncommitted=uncommitted,
        suite_digest=suite_digest,
        pins=sorted(pins.values()),
        changes=changed,
        git_refused=refused,
    )


def _order_of(folder: Path, commit: str) -> tuple[int, int] | None:
    """The commit's time, and for ties, as after a rebase, how many of its ancestors are as recent."""
    time = git(folder, "show", "--no-patch", "--no-show-signature", "--format=%ct", commit)
    ancestors = time and git(folder, "rev-list", "--count", f"--max-age={time}", commit)
    return (int(time), int(ancestors)) if time and ancestors else None


def without_local_paths(text: str, project: Path) -> str:
    """Runtimes name files in their messages, and a store is for sharing."""
    for folder, name in ((cache.root(), "<cache>/"), (project, ""), (Path.home(), "~/")):
        text = text.replace(f"{folder}/", name) if folder.name else text
    return text


@once
def this_machine() -> Machine:
    cpu = platform.processor()
    with suppress(OSError):
        fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines())
        info = {name.strip(): value.strip() for name, _, value in fields}
        # Virtual machines give one vague name to several generations of processor.
        model = "/".join(info[key] for key in ("cpu family", "model", "CPU implementer", "CPU part") if key in info)
        cpu = f"{info.get('model name', cpu)} ({model})".strip()
    facts: dict[str, Any] = {
        "system": platform.system(),
        "arch": platform.machine(),
        "cpu": cpu,
        "cores": os.cpu_count() or 1,
        "gpus": environments.gpus(),
    }
    return Machine(id=cache.digest(facts)[:12], **facts)
