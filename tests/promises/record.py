"""Writes a release's stored data, and its promised.json. It is run with that release installed, and by no later one.

Copy tests/promises into a checkout of the release, and run there: python -m tests.promises.record RELEASE
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import decodebench
from tests.promises import surface
from tests.promises.releases import RELEASES
from tests.promises.surface import OPEN_OBJECTS, call


def record_store(release, scratch):
    project = release.project_in(scratch)
    release.make_store(project)
    call(project, "export --out cells.csv")
    for name in ("decodebench.toml", "decodebench.accepted.json", "asv.conf.json", "cells.csv"):
        shutil.copy(project / name, release.folder)
    shutil.copytree(project / ".decodebench", release.folder / "store")


def keys_of(release, words, scratch):
    done = call(release.project_in(scratch), f"{words} --json")
    assert done.returncode == release.calls[words], (words, done.returncode, done.stderr)
    return " ".join(sorted(surface.key_paths(json.loads(done.stdout), OPEN_OBJECTS)))


def observe(release, scratch):
    project = release.project_in(scratch)
    return {
        "flags": {command: surface.flags(command) for command in release.commands},
        "columns": {table: surface.columns(project, table) for table in surface.TABLES},
        "verdicts": {name: surface.verdict(project, name) for name in ("1.0", "1.1")},
        "suite_digest": decodebench.load_suite(project / "every-key.toml").digest,
        "keys": {words: keys_of(release, words, scratch / str(at)) for at, words in enumerate(release.calls)},
        "benchmarks": surface.asv_benchmarks(project),
    }


if __name__ == "__main__":
    release = RELEASES[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        if not (release.folder / "store").exists():
            record_store(release, Path(scratch, "making"))
        promised = observe(release, Path(scratch, "observing"))
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in promised.items())
    (release.folder / "promised.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
